"""`rskg tag`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from . import options as o
from .image_results import PictureFolder, as_rendered, find_inputs, report_outcomes
from .output import print_json, print_line

if TYPE_CHECKING:
    from ..classifiers import Tagging


def tag(
    paths: o.PathsArgument,
    labels: Annotated[
        list[str] | None, Option(metavar="A,B", help="Tag these labels only. Those the head lacks are zero-shot.")
    ] = None,
    categories: o.CategoriesOption = None,
    heat_maps: Annotated[Path | None, Option(metavar="DIR", help="Save pictures of where each tag was found.")] = None,
    model: Annotated[Path | None, Option(metavar="DIR", help="A head from 'rskg train ldgcn'.")] = None,
    bands: o.BandsOption = None,
    stretch: o.StretchOption = None,
    preview: o.PreviewOption = None,
    encoder: o.EncoderOption = None,
    graph: o.GraphOption = None,
    device: o.DeviceOption = o.Device.AUTO,
    force: o.ForceOption = False,
    as_json: o.JsonOption = False,
) -> None:
    """Tag everything that is in each image."""
    from ..classifiers import Tagger
    from ..kg.categories import as_categories

    files = find_inputs(paths)
    described = as_categories(categories)
    tagger = Tagger(graph, model=model, encoder=encoder, device=device)
    task = tagger.prepare(",".join(labels or ()), described, heat_maps=bool(heat_maps), bands=bands, stretch=stretch)
    images = as_rendered(files, task.rendering, preview)
    pictures = PictureFolder(heat_maps, images) if heat_maps else None

    def show(position: int, result: Tagging) -> None:
        shown = [tag for tag in result.tags if tag.present or labels or described]
        captions = {f"{tag.label} {tag.score:.2f}{' (zero-shot)' * tag.zero_shot}": tag for tag in shown}
        if pictures:
            pictures.write_heat_maps(position, {caption: tag.heat for caption, tag in captions.items() if tag.heat})
        if as_json:
            print_json(result)
        else:
            print_line(
                "\t".join([result.image, *([text for text, tag in captions.items() if tag.present] or ["(no tags)"])])
            )

    report_outcomes(task.classify(images), show, task.notes, "Tagging", len(images))
