"""`rskg classify`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ..core.errors import InputError
from . import options as o
from .image_results import PictureFolder, as_rendered, find_inputs, report_outcomes
from .output import print_json, print_line, print_note

if TYPE_CHECKING:
    from ..classifiers import Classification


def classify(
    paths: o.PathsArgument,
    labels: o.LabelsOption = None,
    categories: o.CategoriesOption = None,
    method: o.MethodOption = "fused",
    examples: o.ExamplesOption = None,
    collection: o.CollectionOption = False,
    fast: Annotated[bool, Option("--fast", help="Let a small model take the easy images of a large set.")] = False,
    explain: Annotated[
        bool, Option("--explain", help="Show which parts of the best category the image has, and where.")
    ] = False,
    heat_maps: Annotated[Path | None, Option(metavar="DIR", help="Save Grad-CAM pictures. Needs a student.")] = None,
    top: Annotated[int | None, Option(min=1, help="Predictions an image.", show_default="3; all with --json")] = None,
    model: o.ModelOption = None,
    vectors: o.VectorsOption = None,
    bands: o.BandsOption = None,
    stretch: o.StretchOption = None,
    preview: o.PreviewOption = None,
    encoder: o.EncoderOption = None,
    graph: o.GraphOption = None,
    device: o.DeviceOption = o.Device.AUTO,
    force: o.ForceOption = False,
    as_json: o.JsonOption = False,
) -> None:
    """Rank categories for each image. With no labels or categories, rank the graph's scene categories."""
    from .. import search
    from ..classifiers import StudentClassifier, open_classifier
    from ..imagery import read_image
    from ..kg.categories import as_categories

    if fast and explain:
        raise InputError("Explanations need the large model on every image. Leave --fast out.")
    folder = o.index_among(paths, heat_maps=heat_maps, preview=preview, bands=bands, stretch=stretch, explain=explain)
    index = search.Index(folder, encoder=encoder, device=device) if folder else None
    files = [] if index else find_inputs(paths)
    described = as_categories(categories)
    own = index.encoder if index and not model else encoder
    classifier = open_classifier(model, graph=graph, vectors=vectors, encoder=own, device=device, progress=True)
    if heat_maps and not isinstance(classifier, StudentClassifier):
        raise InputError("--heat-maps needs a student as --model. For any label, use 'rskg tag --labels --heat-maps'.")
    task = classifier.prepare(
        ",".join(labels or ()), described, method, examples=examples, explain=explain, bands=bands, stretch=stretch
    )
    images = as_rendered(files, task.rendering, preview)
    pictures = PictureFolder(heat_maps, images) if heat_maps else None
    if task.predictor.vectors and not as_json:
        print_note(f"Vectors: {task.predictor.vectors}")

    def show(position: int, result: Classification) -> None:
        if pictures and isinstance(classifier, StudentClassifier):
            image, best = read_image(images[position]), result.predictions[: top or 3]
            pictures.write_heat_maps(
                position, {f"{p.label} {p.score:.2f}": classifier.heat_map(image, p.label) for p in best}
            )
        if as_json:
            print_json(replace(result, predictions=result.predictions[:top]))
        else:
            _print_result(result, top or 3)

    if index:
        report_outcomes(
            search.classify_index(index, task, collection=collection), show, task.notes, "Classifying", len(index)
        )
    report_outcomes(
        task.classify(images, collection=collection, fast=fast), show, task.notes, "Classifying", len(images)
    )


def _print_result(result: Classification, top: int) -> None:
    ranked = [f"{prediction.label} {prediction.score:.2f}" for prediction in result.predictions[:top]]
    print_line("\t".join([result.image, *ranked, *["(probably none of these)"] * result.none_of_these]))
    for item in result.explanation or ():
        place = f" ({item.where})" if item.where else ""
        print_line(f"  {'seen    ' if item.supported else 'not seen'} {' '.join(item.fact)}{place}")
    if result.explanation == []:
        print_line("  The image settles none of its facts.")
