"""`rskg map`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..core.errors import InputError
from . import options as o
from .output import print_json, print_line, print_note, print_table, print_written

if TYPE_CHECKING:
    from ..mapping import MapResult


class MapCommand(o.OutputCommand):
    """For `--ray`. Typer has no option whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        def is_address(word: str) -> bool:
            from ..imagery.scenes import is_url

            return word in ("auto", "local") or (":" in word and not is_url(word) and not Path(word).exists())

        pairs = zip(args, [*args[1:], ""], strict=False)
        return super().parse_args(ctx, ["--ray=local" if a == "--ray" and not is_address(b) else a for a, b in pairs])


def map_rasters(
    rasters: Annotated[list[str], Argument(metavar="RASTER...", help="Files, folders, the URL of a COG, or an index.")],
    out: Annotated[
        list[Path] | None, Option(metavar="FILE", help=".tif, .geojson, .gpkg, .parquet, .png or .csv. Repeatable.")
    ] = None,
    labels: o.LabelsOption = None,
    legend: Annotated[
        str | None,
        Option(metavar="FILE|NAME", help="Classes with codes and colours: a file, worldcover, corine or nlcd."),
    ] = None,
    categories: o.CategoriesOption = None,
    tile: Annotated[
        str | None,
        Option(
            metavar="SIZE", help="Label tiles of this size: pixels, metres as 150m, or auto.", show_default="pixels"
        ),
    ] = None,
    stride: Annotated[str | None, Option(metavar="SIZE", help="The step.", show_default="the tile's size")] = None,
    polygons: Annotated[Path | None, Option(metavar="FILE", help="Label these parcels in place of pixels.")] = None,
    layer: Annotated[
        str | None, Option(metavar="NAME", help="Their layer, or else the area's, if the file has several.")
    ] = None,
    area: Annotated[
        str | None, Option(metavar="W,S,E,N|FILE", help="Map only this: a box in degrees, or a file of polygons.")
    ] = None,
    collections: o.CollectionsOption = None,
    dates: o.DatesOption = None,
    cloud_cover: o.CloudCoverOption = None,
    crs: o.CrsOption = None,
    nodata: o.NodataOption = None,
    bands: o.BandsOption = None,
    stretch: o.StretchOption = None,
    preview: Annotated[Path | None, Option(metavar="FILE.png", help="Show what the model will see.")] = None,
    exact: Annotated[bool, Option("--exact", help="Take no short cut on a large job.")] = False,
    collection: o.CollectionOption = False,
    ray: o.RayOption = None,
    method: o.MethodOption = "fused",
    examples: Annotated[
        Path | None, Option(metavar="FILE|DIR", help="Labelled points or polygons, or a subfolder of images a class.")
    ] = None,
    label_field: Annotated[
        str | None, Option(metavar="NAME", help="The examples' field with the class.", show_default="label")
    ] = None,
    save_model: Annotated[
        Path | None, Option(metavar="DIR", help="Save the examples as a model, to give as --model for the next scene.")
    ] = None,
    model: o.ModelOption = None,
    vectors: o.VectorsOption = None,
    encoder: o.EncoderOption = None,
    graph: o.GraphOption = None,
    device: o.DeviceOption = o.Device.AUTO,
    force: o.ForceOption = False,
    as_json: o.JsonOption = False,
) -> None:
    """Map a scene into categories, pixel by pixel. The map opens in QGIS."""
    from .. import mapping
    from ..imagery.stac import StacSearch
    from ..kg.categories import as_categories

    if not out and not preview:
        raise InputError("Say where to write the map with --out, such as --out map.tif.")
    is_search = any(value is not None for value in (collections, dates, cloud_cover))
    search = StacSearch(collections, dates, cloud_cover) if is_search else None
    layout = mapping.Layout(tile, stride, bands, stretch, nodata, polygons, layer, crs, area, search)
    described = as_categories(categories)
    make_map: Callable[..., MapResult] = partial(mapping.make_map, rasters)
    if folder := o.index_among(rasters, preview=preview):
        from ..search import Index, map_index

        make_map = partial(map_index, Index(folder, encoder=encoder, device=device))
    if preview:
        mapping.preview(rasters, preview, graph=graph, model=model, encoder=encoder, layout=layout)
        print_note(f"Wrote {preview}") if out else print_written(preview, as_json)
    if not out:
        return
    result = make_map(
        out,
        ",".join(labels or ()),
        described,
        legend=legend,
        method=method,
        examples=examples,
        label_field=label_field,
        save_model=save_model,
        graph=graph,
        model=model,
        vectors=vectors,
        encoder=encoder,
        layout=layout,
        exact=exact,
        collection=collection,
        ray=ray,
        device=device,
        progress=True,
    )
    if as_json:
        print_json(result)
    else:
        _print_result(result)


def _print_result(result: MapResult) -> None:
    from ..mapping.outputs.summary import outline, rough_hectares, rough_share

    rows = [
        ("  " * depth + c.label, "" if c.code is None else c.code, f"{c.count:,}", rough_hectares(c), rough_share(c))
        for depth, c in outline(result.classes, result.parents)
    ]
    print_table([("label", "code", result.unit, "mapped area (ha)", "share"), *rows])
    print_line("Mapped area is not checked against the ground. 'rskg assess' gives its accuracy and margins.")
    by_large = "" if result.unit == "pixels" else f", {result.by_large_model:,} of them by the large model"
    print_line(f"Labelled {result.tiles:,} {result.unit} in {result.seconds:.0f} s{by_large}.")
    if result.without_data:
        print_line(f"{result.without_data:,} have no data under them.")
    if result.none_of_these:
        print_line(f"{result.none_of_these:,} probably show none of these labels.")
    if result.vectors:
        print_note(f"Vectors: {result.vectors}")
    for path in result.files:
        print_line(f"Wrote {path}")
