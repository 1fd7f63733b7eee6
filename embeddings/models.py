"""The embedding models, built from PyKEEN's parts. All keep their entity vectors at unit length."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from pykeen.models import ERModel
from pykeen.nn import modules
from torch import Tensor


class PaperTransHInteraction(modules.TransHInteraction):
    """TransH as published. With unit normal w and translation d, and x' = x - (w.x) w:

        score(h, r, t) = -||h' + d - t'||^2

    PyKEEN 1.11's own model hands its interaction (d, w) where (w, d) is expected. Stating the formula
    here keeps this model right whichever of the two is changed upstream.
    """

    def __init__(self) -> None:
        super().__init__(p=2, power_norm=True)

    def forward(self, h: Tensor, r: tuple[Tensor, Tensor], t: Tensor) -> Tensor:
        normal, translation = r
        return -(_project(h - t, normal) + translation).square().sum(dim=-1)

    def score_t(
        self, h: Tensor, r: tuple[Tensor, Tensor], all_entities: Tensor, slice_size: int | None = None
    ) -> Tensor:
        """Heads (n, d) against tails (k, d). The square is multiplied out, so no (n, k, d) tensor is made."""
        normal, translation = r
        query = _project(h, normal) + translation
        lengths = query.square().sum(dim=1, keepdim=True) + all_entities.square().sum(dim=1)
        scores: Tensor = 2 * _project(query, normal) @ all_entities.T + (normal @ all_entities.T).square() - lengths
        return scores

    def score_h(
        self, all_entities: Tensor, r: tuple[Tensor, Tensor], t: Tensor, slice_size: int | None = None
    ) -> Tensor:
        return self.score_t(t, (r[0], -r[1]), all_entities)


def _project(vectors: Tensor, normal: Tensor) -> Tensor:
    return vectors - (vectors * normal).sum(dim=-1, keepdim=True) * normal


def _as_real(vectors: Tensor) -> Tensor:
    return torch.view_as_real(vectors).flatten(-2) if vectors.is_complex() else vectors


def _unit(vectors: Tensor) -> Tensor:
    return vectors * _as_real(vectors).square().sum(dim=-1, keepdim=True).clamp(min=1e-12).rsqrt()


def _random(weights: Tensor, length: float) -> Tensor:
    return torch.randn_like(weights) * length / math.sqrt(weights[0].numel())


def _identities(weights: Tensor) -> Tensor:
    return torch.eye(weights.shape[-1], device=weights.device).expand_as(weights).clone()


_UNIT = {"initializer": partial(_random, length=1.0), "normalizer": _unit}
_SHORT = {"initializer": partial(_random, length=0.3)}
_GAUSSIAN = {"initializer": torch.randn_like}
_COMPLEX = {"dtype": torch.complex64}


@dataclass(frozen=True)
class _Recipe:
    interaction: Callable[[], Any]
    #: In the interaction's order, under the names that `geometry` takes.
    relation_parts: Mapping[str, Mapping[str, Any]]
    is_complex: bool = False


_RECIPES = {
    "transh": _Recipe(PaperTransHInteraction, {"normal": _UNIT, "translation": _SHORT}),
    "transe": _Recipe(partial(modules.TransEInteraction, p=2, power_norm=True), {"translation": _SHORT}),
    "transr": _Recipe(
        partial(modules.TransRInteraction, p=2, max_projection_norm=1e6),
        {"translation": _SHORT, "projection": {"initializer": _identities}},
    ),
    "distmult": _Recipe(modules.DistMultInteraction, {"diagonal": _GAUSSIAN}),
    "complex": _Recipe(modules.ComplExInteraction, {"factors": _GAUSSIAN}, is_complex=True),
    "rotate": _Recipe(modules.RotatEInteraction, {"rotation": _GAUSSIAN | {"normalizer": torch.sgn}}, is_complex=True),
}


def build_model(name: str, dimensions: int, **common: Any) -> ERModel[Any, Any, Any]:
    recipe = _RECIPES[name]
    # `unique` would sort each batch, and its backward pass adds in no fixed order.
    shared = {"shape": dimensions, "unique": False, **(_COMPLEX if recipe.is_complex else {})}
    parts = {key: {**shared, **part} for key, part in recipe.relation_parts.items()}
    if "projection" in parts:
        parts["projection"]["shape"] = (dimensions, dimensions)
    return ERModel(
        interaction=recipe.interaction(),
        entity_representations_kwargs={**shared, **_UNIT},
        relation_representations_kwargs=list(parts.values()),
        **common,
    )


@torch.no_grad()
def model_tensors(name: str, model: ERModel[Any, Any, Any]) -> tuple[Any, dict[str, Any]]:
    """The entity vectors and the relation tensors, as real arrays. A complex number takes two places."""
    parts = [*model.entity_representations, *model.relation_representations]
    entities, *relations = (_as_real(part()).cpu().numpy() for part in parts)
    return entities, dict(zip(_RECIPES[name].relation_parts, relations, strict=True))
