"""`rskg index` and `rskg search`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from . import options as o
from .output import print_json, print_line, print_note, print_table

if TYPE_CHECKING:
    from ..search import Hit

IndexEncoderOption = Annotated[
    str | None, Option(metavar="NAME", help="A Hugging Face name or a folder.", show_default="the index's own")
]
_EXAMPLE = "IMAGE|LON,LAT|ID"


def index(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Images, rasters, folders, COG URLs or STAC items.")],
    out: Annotated[Path, Option(metavar="DIR", help="The index to make, or to bring up to date.")],
    tile: Annotated[
        list[str] | None,
        Option(metavar="SIZE,SIZE", help="A raster's windows: pixels, or metres as 150m.", show_default="three sizes"),
    ] = None,
    overlap: Annotated[
        float | None, Option(metavar="SHARE", help="Of a window with the next.", show_default="0.5")
    ] = None,
    area: Annotated[str | None, Option(metavar="W,S,E,N|FILE", help="Take the STAC items that touch this.")] = None,
    collections: o.CollectionsOption = None,
    dates: o.DatesOption = None,
    cloud_cover: o.CloudCoverOption = None,
    crs: o.CrsOption = None,
    nodata: o.NodataOption = None,
    bands: o.BandsOption = None,
    stretch: o.StretchOption = None,
    ray: o.RayOption = None,
    encoder: o.EncoderOption = None,
    device: o.DeviceOption = o.Device.AUTO,
    as_json: o.JsonOption = False,
) -> None:
    """Encode imagery once, to search it. Run it again to add what is new and drop what is gone."""
    from ..imagery.stac import StacSearch
    from ..search import build_index

    is_search = any(value is not None for value in (collections, dates, cloud_cover))
    result = build_index(
        paths,
        out,
        tiles=tile,
        overlap=overlap,
        bands=bands,
        stretch=stretch,
        nodata=nodata,
        crs=crs,
        search=StacSearch(collections, dates, cloud_cover) if is_search else None,
        area=area,
        encoder=encoder,
        ray=ray,
        device=device,
        progress=True,
    )
    if as_json:
        print_json(result)
    else:
        print_line(f"Images: {result.added:,} encoded, {result.unchanged:,} unchanged, {result.dropped:,} dropped.")
        print_line(f"{out} has {result.vectors:,} vectors. This took {result.seconds:.0f} s.")
    if result.errors:
        raise typer.Exit(1 if result.added + result.unchanged else 2)


def search(
    index: Annotated[Path, Argument(metavar="INDEX", help="A folder from 'rskg index'.")],
    text: Annotated[list[str] | None, Argument(metavar="[TEXT]", help="A category of the graph, or any words.")] = None,
    like: Annotated[
        list[str] | None, Option(metavar=_EXAMPLE, help="An example: an image, a place or a hit. Repeatable.")
    ] = None,
    unlike: Annotated[list[str] | None, Option(metavar=_EXAMPLE, help="A counter-example. Repeatable.")] = None,
    area: Annotated[
        str | None, Option(metavar="W,S,E,N|FILE", help="Search only this: a box in degrees, or a file of polygons.")
    ] = None,
    top: Annotated[int, Option(min=1, help="How many hits to give.")] = 10,
    out: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help=".csv, .geojson, .gpkg, .parquet, or .png for a contact sheet. Repeatable."),
    ] = None,
    exact: Annotated[bool, Option("--exact", help="Score every vector of a large index.")] = False,
    encoder: IndexEncoderOption = None,
    graph: o.GraphOption = None,
    device: o.DeviceOption = o.Device.AUTO,
    force: o.ForceOption = False,
    as_json: o.JsonOption = False,
) -> None:
    """Find images and places by words, by example, or by both."""
    from ..search import Index, write_hits
    from ..search.outputs import check_hit_files

    check_hit_files(out or (), top)
    opened = Index(index, graph=graph, encoder=encoder, device=device)
    result = opened.search(" ".join(text or ()), like=like, unlike=unlike, area=area, top=top, exact=exact)
    write_hits(opened, result.hits, out or ())
    for note in result.notes:
        print_note(f"Note: {note}")
    if as_json:
        for hit in result.hits:
            print_json(hit)
    elif result.hits:
        _print_hits(result.hits)
    for path in out or ():
        print_note(f"Wrote {path}")


def _print_hits(hits: list[Hit]) -> None:
    columns = {
        "score": [f"{hit.score:.2f}" for hit in hits],
        "fits": ["yes" if hit.fits else "no" for hit in hits],
        "image": [hit.image for hit in hits],
        "longitude,latitude": [f"{hit.longitude:.6f},{hit.latitude:.6f}" if hit.footprint else "" for hit in hits],
        "window": [",".join(map(str, hit.window or ())) for hit in hits],
        "id": [hit.id for hit in hits],
    }
    print_table(zip(*([title, *cells] for title, cells in columns.items() if any(cells)), strict=True))
    print_note(f"{sum(hit.fits for hit in hits):,} of these {len(hits):,} seem to fit.")
