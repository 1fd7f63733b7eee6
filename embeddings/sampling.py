"""Training batches with negative samples, made on the device that trains."""

from __future__ import annotations

from collections.abc import Iterator

import torch


class Batches:
    """One epoch of shuffled facts each time it is iterated, in the form of PyKEEN's sLCWA loop.

    A negative replaces the head with probability tph / (tph + hpt), the Bernoulli rule of the TransH
    paper, so a one-to-many relation mostly has its 'one' end replaced. Negatives that happen to be true
    facts are masked out.
    """

    def __init__(self, triples: torch.Tensor, shape: tuple[int, int, int], batch_size: int, negatives: int) -> None:
        self._triples = triples
        self._entities, self._relations, _ = shape
        self._batch_size = batch_size
        self._negatives = negatives
        self._true_keys = self._keys(triples).sort().values
        heads, tails = (self._distinct_per_relation(triples[:, end]) for end in (0, 2))
        # tph = facts / heads and hpt = facts / tails, so the count of facts cancels.
        self._head_probability = tails / (heads + tails).clamp(min=1)

    def __len__(self) -> int:
        return -(-len(self._triples) // self._batch_size)

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        device = self._triples.device
        for rows in torch.randperm(len(self._triples), device=device).split(self._batch_size):
            positives = self._triples[rows]
            shape = (len(rows), self._negatives)
            heads, relations, tails = positives[:, :, None].unbind(dim=1)
            replaces_head = torch.rand(shape, device=device) < self._head_probability[relations]
            strangers = torch.randint(self._entities, shape, device=device)
            negatives = torch.stack(
                [strangers.where(replaces_head, heads), relations.expand(shape), tails.where(replaces_head, strangers)],
                dim=-1,
            )
            keys = self._keys(negatives)
            nearest = torch.searchsorted(self._true_keys, keys).clamp(max=len(self._true_keys) - 1)
            yield {"positives": positives, "negatives": negatives, "masks": self._true_keys[nearest] != keys}

    def _keys(self, triples: torch.Tensor) -> torch.Tensor:
        return (triples[..., 0] * self._relations + triples[..., 1]) * self._entities + triples[..., 2]

    def _distinct_per_relation(self, ends: torch.Tensor) -> torch.Tensor:
        pairs = torch.unique(ends * self._relations + self._triples[:, 1])
        return torch.bincount(pairs % self._relations, minlength=self._relations)
