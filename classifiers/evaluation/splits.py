"""Zero-shot experiments, with other classes unseen in each run."""

import random
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from ...core import limits
from ...core.errors import InputError, describe_invalid
from ...core.files import FilePath, read_text
from ...imagery.folders import LabelledImages, find_images, gather_classes
from ...imagery.products import gather_scenes, with_one_scaling
from ...imagery.rendering import Bands, Rendering, Stretch
from ...imagery.scenes import Scene
from ...kg.names import name_key
from ...training.datasets import encode_classes, half
from ..dan.run import class_entities, fit_head
from ..dan.settings import DanSettings
from ..results import Method
from ..zero_shot.classifier import ZeroShotClassifier
from .measuring import measure
from .records import Evaluation


class _SplitsFile(BaseModel):
    unseen: list[list[str]] = Field(min_length=1)
    classes: dict[str, list[str]] | None = None


@dataclass(frozen=True)
class Splits:
    """Labelled images, and the classes that are unseen in each run."""

    #: Each class's images, as one list a folder.
    classes: dict[str, list[list[Scene]]]
    unseen: list[list[str]]

    def __post_init__(self) -> None:
        for names in self.unseen:
            if unknown := [name for name in names if name not in self.classes]:
                raise InputError(f"The unseen class '{unknown[0]}' is not one of: {', '.join(self.classes)}.")
            if not 2 <= len(set(names)) <= len(self.classes) - 2:
                raise InputError(f"A split needs at least two unseen and two seen classes, of the {len(self.classes)}.")

    def half(self, which: str) -> dict[str, list[Scene]]:
        return {name: [s for scenes in folders for s in half(scenes, which)] for name, folders in self.classes.items()}


def read_splits(path: FilePath, images: FilePath, *, bands: Bands = None, stretch: Stretch = None) -> Splits:
    """Read splits from JSON.

    Args:
        path: Its `unseen` lists the splits. Its `classes`, if present, gives each class's folders.
        images: The folder that holds those. Without `classes`, each subfolder is a class.
        bands, stretch: As for `ZeroShotClassifier.prepare`.

    Example:
        >>> first = read_splits("splits.json", "labelled/").unseen[0]
    """
    path, rendering = Path(path), Rendering.parse(bands, stretch)
    try:
        content = _SplitsFile.model_validate_json(read_text(path, limits.CATEGORIES_BYTES))
    except ValidationError as error:
        raise InputError(f"{path}: {describe_invalid(error.errors())}.") from error
    if content.classes is None:
        classes = {name: [paths] for name, paths in gather_classes(images, rendering).items()}
    else:
        classes = {
            name: [gather_scenes(find_images([Path(images, f)]).images, rendering) for f in folders]
            for name, folders in content.classes.items()
        }
        scaled = iter(with_one_scaling([scene for folders in classes.values() for own in folders for scene in own]))
        classes = {name: [[next(scaled) for _ in own] for own in folders] for name, folders in classes.items()}
    owners: dict[str, str] = {}
    for name, scene in ((name, s) for name, folders in classes.items() for scenes in folders for s in scenes):
        if (owner := owners.setdefault(scene.name, name)) != name:
            raise InputError(f"{path}: {scene.name} is in two classes, '{owner}' and '{name}'.")
    spellings = {name_key(name): name for name in classes}
    return Splits(classes, [[spellings.get(name_key(name), name) for name in names] for names in content.unseen])


def random_splits(
    images: LabelledImages,
    unseen: int,
    repeats: int = 5,
    seed: int = 0,
    *,
    bands: Bands = None,
    stretch: Stretch = None,
) -> Splits:
    """Draw splits at random.

    Args:
        images, bands, stretch: As for `evaluate`.
        unseen, repeats: How many classes are unseen in a split, and how many splits there are.
        seed: Of the draws.

    Example:
        >>> first = random_splits("labelled/", 2).unseen[0]
    """
    classes, draw = gather_classes(images, Rendering.parse(bands, stretch)), random.Random(seed)
    drawn = [sorted(draw.sample(list(classes), min(unseen, len(classes)))) for _ in range(repeats)]
    return Splits({name: [paths] for name, paths in classes.items()}, drawn)


def evaluate_splits(
    classifier: ZeroShotClassifier,
    splits: Splits,
    *,
    method: Method | str = Method.FUSED,
    collection: bool = False,
    settings: DanSettings | None = None,
) -> Evaluation:
    """Measure ZSL and GZSL. For each split a DAN is trained on the first half of each seen class, and all classes
    are tested on their second halves.

    Args:
        classifier: It lends its graph, vectors and encoder.
        splits: From `read_splits` or `random_splits`.
        method, collection: As for `evaluate`.
        settings: Of each DAN.

    Example:
        >>> result = evaluate_splits(ZeroShotClassifier(), random_splits("labelled/", 2, 1), method="text")
    """
    settings, encoder, space = settings or DanSettings(), classifier.encoder, classifier.space
    entities, progress = class_entities(splits.classes, space), classifier.progress
    training, test = (encode_classes(encoder, splits.half(which), progress) for which in ("first", "second"))
    runs = []
    for unseen in splits.unseen:
        held_out = {entities[name] for name in unseen}
        if method != Method.TEXT:
            seen = training.only([name for name in splits.classes if entities[name] not in held_out])
            head = fit_head(seen, entities, held_out, space, encoder, settings, progress)
            classifier = ZeroShotClassifier(space.graph, model=head, encoder=encoder)
        others = [name for name in splits.classes if entities[name] in held_out]
        run = measure(classifier.prepare(list(splits.classes), method=method), test, collection, unseen=others)
        # Run apart, so that a collection learns nothing from the seen classes' images.
        among = measure(classifier.prepare(unseen, method=method), test.only(unseen), collection)
        run.metrics["zsl_accuracy"] = among.metrics["mean_class_accuracy"]
        runs.append(run)
    record = {name: value for name, value in run.record.items() if name != "seen"}
    return replace(
        run,
        metrics={name: float(np.mean([run.metrics[name] for run in runs])) for name in run.metrics},
        splits=[run.metrics for run in runs],
        record=record | {"dan": asdict(settings), "unseen": splits.unseen},
        images=test.images * len(runs),
        truth=np.concatenate([run.truth for run in runs]),
        scores=np.concatenate([run.scores for run in runs]),
        predicted=np.concatenate([run.predicted for run in runs]),
        unreadable=training.unreadable + test.unreadable,
    )
