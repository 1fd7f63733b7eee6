"""`rskg sample` and `rskg assess`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options as o
from .output import print_json, print_line, print_note, print_table

MapArgument = Annotated[Path, Argument(metavar="MAP", help="A raster of class codes, from any program.")]
LegendOption = Annotated[str | None, Option(metavar="FILE|NAME", help="Names for the codes of a file that has none.")]
TaughtOption = Annotated[
    Path | None, Option(metavar="FILE", help="What the map was taught with, if the map doesn't record it.")
]


def sample(
    path: MapArgument,
    out: Annotated[Path, Option(metavar="FILE", help=".gpkg, .geojson or .csv.")],
    count: Annotated[int, Option(metavar="N", min=1, help="The number of points.")] = 500,
    least: Annotated[
        int | None,
        Option(metavar="N", min=1, help="The fewest points for a class.", show_default="50, or less in a small sample"),
    ] = None,
    legend: LegendOption = None,
    examples: TaughtOption = None,
    seed: o.SeedOption = 0,
    force: o.ForceOption = False,
    as_json: o.JsonOption = False,
) -> None:
    """Draw random points in each class of a map, to label for 'rskg assess'."""
    from ..mapping.assessment.sampling import sample_map

    result = sample_map(path, out, count, least=least, legend=legend, examples=examples, seed=seed, progress=True)
    for note in result.notes:
        print_note(note)
    if as_json:
        print_json(result)
        return
    print_table([("label", "points"), *((item.label, f"{item.count:,}") for item in result.classes)])
    print_line(f"Wrote {result.count:,} points to {result.out}")
    print_note(f"Fill in 'label' with the map hidden, then run: rskg assess {path} --reference {out}")


def assess(
    path: MapArgument,
    reference: Annotated[Path, Option(metavar="FILE", help="Labelled points or polygons, or a raster of codes.")],
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a report that stands alone.")] = None,
    legend: LegendOption = None,
    label_field: Annotated[
        str | None, Option(metavar="NAME", help="The field with the classes.", show_default="label, else class")
    ] = None,
    layer: Annotated[str | None, Option(metavar="NAME", help="The reference's layer.", show_default="all")] = None,
    examples: TaughtOption = None,
    graph: o.GraphOption = None,
    force: o.ForceOption = False,
    as_json: o.JsonOption = False,
) -> None:
    """Measure a map's accuracy, and estimate its classes' true areas."""
    from ..mapping.assessment import wording
    from ..mapping.assessment.assessing import assess_map

    result = assess_map(
        path,
        reference,
        report=report,
        legend=legend,
        label_field=label_field,
        layer=layer,
        examples=examples,
        graph=graph,
        progress=True,
    )
    if as_json:
        print_json(result)
    else:
        print_line(wording.headline(result))
        for table in (wording.class_table(result), wording.confusion_table(result)):
            print_line("")
            print_table(table)
    for note in result.notes:
        print_note(note)
    if report:
        print_note(f"Wrote {report}")
