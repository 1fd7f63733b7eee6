"""Each embedding model's score in one NumPy form, so that using vectors needs neither PyKEEN nor torch.

For a relation with maps A and B and a shift d, a fact (h, r, t) scores

    -||A h + d - B t||^2    in the distance models, and
    (A h) . (B t)           in the bilinear ones.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats


@dataclass(frozen=True)
class RelationGeometry:
    head_map: Floats
    tail_map: Floats
    #: None in the bilinear models.
    shift: Floats | None

    def reversed(self) -> RelationGeometry:
        """The geometry that scores (t, h) as this one scores (h, t)."""
        return RelationGeometry(self.tail_map, self.head_map, None if self.shift is None else -self.shift)

    def scores(self, heads: Floats, tails: Floats) -> Floats:
        """The score of every head with every tail, shape (heads, tails). Higher is more plausible."""
        left, right = heads @ self.head_map.T, tails @ self.tail_map.T
        if self.shift is None:
            return left @ right.T
        left += self.shift
        scores: Floats = (2 * left) @ right.T
        scores -= np.square(left).sum(axis=1)[:, None]
        scores -= np.square(right).sum(axis=1)
        return scores


def _transh(normal: Floats, translation: Floats) -> RelationGeometry:
    projection = _identity(normal) - np.outer(normal, normal)
    return RelationGeometry(projection, projection, translation)


def _transe(translation: Floats) -> RelationGeometry:
    return RelationGeometry(_identity(translation), _identity(translation), translation)


def _transr(translation: Floats, projection: Floats) -> RelationGeometry:
    return RelationGeometry(projection.T, projection.T, translation)


def _distmult(diagonal: Floats) -> RelationGeometry:
    return RelationGeometry(np.diag(diagonal), _identity(diagonal), None)


def _complex(factors: Floats) -> RelationGeometry:
    return RelationGeometry(_complex_product(factors), _identity(factors), None)


def _rotate(rotation: Floats) -> RelationGeometry:
    """RotatE's own score is the root of this distance, which ranks facts the same."""
    return RelationGeometry(_complex_product(rotation), _identity(rotation), np.zeros_like(rotation))


def _identity(like: Floats) -> Floats:
    return np.eye(len(like), dtype=np.float32)


def _complex_product(factors: Floats) -> Floats:
    """The real matrix that multiplies by complex numbers, each stored as its real then its imaginary part."""
    real, imaginary = np.diag(factors[0::2]), np.diag(factors[1::2])
    return np.asarray(np.kron(real, [[1, 0], [0, 1]]) + np.kron(imaginary, [[0, -1], [1, 0]]), dtype=np.float32)


#: Each takes one relation's tensors, by the names that they are saved under.
GEOMETRIES: Mapping[str, Callable[..., RelationGeometry]] = {
    "transh": _transh,
    "transe": _transe,
    "transr": _transr,
    "distmult": _distmult,
    "complex": _complex,
    "rotate": _rotate,
}
