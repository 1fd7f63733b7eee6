"""The bundled graphs and default models. `make defaults` rebuilds the models."""

from pathlib import Path

FOLDER = Path(__file__).resolve().parent

PUBLISHED_GRAPH = FOLDER / "rskg.ttl"
SCENES_GRAPH = FOLDER / "scenes.ttl"
SHAPES = FOLDER / "shapes.ttl"
LEGENDS = FOLDER / "legends"

VECTORS = FOLDER / "vectors"
DAN = FOLDER / "dan"
TAGGER = FOLDER / "tagger"
MEAN_REGION = FOLDER / "mean_region"
TEXT_VECTORS = FOLDER / "text_vectors"
