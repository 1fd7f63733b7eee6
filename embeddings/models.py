"""The embedding models, built from PyKEEN's parts."""

from __future__ import annotations

from typing import Any

import torch
from pykeen.models import ERModel
from pykeen.nn.modules import TransHInteraction
from torch.nn.functional import normalize


class PaperTransHInteraction(TransHInteraction):
    """TransH as published. With unit normal w and translation d, and x' = x - (w.x) w:

        score(h, r, t) = -||h' + d - t'||^2

    PyKEEN 1.11's own model hands its interaction (d, w) where (w, d) is expected. Stating the formula
    here keeps this model right whichever of the two is changed upstream.
    """

    def __init__(self) -> None:
        super().__init__(p=2, power_norm=True)

    def forward(self, h: torch.Tensor, r: tuple[torch.Tensor, torch.Tensor], t: torch.Tensor) -> torch.Tensor:
        normal, translation = r
        gap = h - t
        projected = gap - (gap * normal).sum(dim=-1, keepdim=True) * normal
        return -(projected + translation).square().sum(dim=-1)


def build_transh(dimensions: int, **common: Any) -> ERModel[Any, Any, Any]:
    unit_vectors = {"shape": dimensions, "initializer": "xavier_normal", "normalizer": _unit}
    return ERModel(
        interaction=PaperTransHInteraction(),
        entity_representations_kwargs=unit_vectors,
        relation_representations_kwargs=[unit_vectors, {"shape": dimensions, "initializer": "xavier_normal"}],
        **common,
    )


def _unit(vectors: torch.Tensor) -> torch.Tensor:
    return normalize(vectors, dim=-1)
