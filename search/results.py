"""What a search answers."""

from dataclasses import dataclass

from ..classifiers.results import Notes

#: The kinds of output, for the rule on what may be replaced.
HITS, SHEET, VECTORS = "list of hits", "contact sheet", "export of an index"


@dataclass(frozen=True)
class Hit:
    """An image, or a place in a raster."""

    image: str
    #: Larger is better. Scores of different searches can't be compared.
    score: float
    #: False if it probably doesn't show what was asked for.
    fits: bool
    #: Give it as an example, or a counter-example, to the next search.
    id: str
    #: Left, top, width and height, in the raster's pixels. None for a whole image.
    window: tuple[int, int, int, int] | None = None
    #: Of its middle. These are None if the image isn't placed on the Earth.
    longitude: float | None = None
    latitude: float | None = None
    #: The longitude and latitude of its four corners.
    footprint: list[tuple[float, float]] | None = None
    #: The size of a pixel on the ground.
    pixel_metres: float | None = None


@dataclass(frozen=True)
class SearchResult:
    """The answer to one search."""

    #: Best first. No two of them overlap much.
    hits: list[Hit]
    #: Whether none of the hits fits.
    nothing_fits: bool
    #: How the query was understood, and what the index lacks.
    notes: Notes
