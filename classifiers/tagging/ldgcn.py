"""The Label-Driven Graph Convolutional Network: LRGCN, then SEM."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...encoders.interface import Features, dense
from ...training.encoded_images import Standardise
from .settings import LdGcnSettings

# The pooled head has many inputs and few images to learn from, so it is made to learn more slowly.
_POOLED_GAIN = 0.25


class LabelScores(NamedTuple):
    #: (images, labels)
    logits: Tensor
    #: (images, height, width, labels): each position's own logit
    evidence: Tensor


class LRGCN(nn.Module):
    """Graph convolutions whose nodes are the M positions of the feature map.

        S = sigmoid(X W_s)                       (M, C): how far each position shows each label
        A = S L S^T / M + I                      (M, M): positions are linked as their labels are
        X <- X + relu(D^-1/2 A D^-1/2 X W + b)   with D the row sums of A

    Nothing depends on M, so any input size works. A is never formed, as its factors are far smaller.
    """

    adjacency: Tensor

    def __init__(self, width: int, adjacency: Tensor, layers: int) -> None:
        super().__init__()
        self.register_buffer("adjacency", adjacency)
        self.assignment = nn.Linear(width, len(adjacency))
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(layers))

    def forward(self, nodes: Tensor) -> Tensor:
        """(images, M, width) in and out."""
        shows: Tensor = self.assignment(nodes).sigmoid()

        def linked(values: Tensor) -> Tensor:
            return values + shows @ (self.adjacency @ (shows.mT @ values)) / nodes.shape[1]

        scale = linked(torch.ones_like(nodes[..., :1])).rsqrt()
        for layer in self.layers:
            nodes = nodes + layer(scale * linked(scale * nodes)).relu()
        return nodes


class SEM(nn.Module):
    """The semantic enhancement module.

        Z = Y + relu(batch norm(conv3x3(Y)))
        G = softmax over positions of Z W_g      (M, C): one attention map a label

    Label c's vector is then F_c = sum over m of G_mc Z_m.
    """

    def __init__(self, width: int, labels: int) -> None:
        super().__init__()
        self.refine = nn.Sequential(nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU())
        self.attention = nn.Linear(width, labels)

    def forward(self, grid: Tensor) -> tuple[Tensor, Tensor]:
        """From (images, height, width, channels) to Z and G."""
        refined = (grid + self.refine(grid.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)).flatten(1, 2)
        return refined, self.attention(refined).softmax(dim=1)


class LdGcn(nn.Module):
    def __init__(self, features: int, channels: int, adjacency: Tensor, settings: LdGcnSettings) -> None:
        super().__init__()
        labels, width, self._dropout = len(adjacency), settings.width, settings.dropout
        self.standard_pooled, self.standard_grid = Standardise(features), Standardise(channels)
        self.embed = (
            nn.Sequential(nn.Linear(channels, width), nn.LayerNorm(width), nn.GELU()) if settings.uses_grid else None
        )
        self.lrgcn = LRGCN(width, adjacency, settings.layers) if settings.layers else nn.Identity()
        self.sem = SEM(width, labels) if settings.use_sem else None
        self.classifier = nn.Linear(width, labels)
        self.pooled = nn.Linear(features, labels, bias=False) if settings.use_pooled else None
        if self.pooled:
            nn.init.zeros_(self.pooled.weight)

    def forward(self, features: Features[Tensor]) -> LabelScores:
        grid = dense(features)
        images, height, width, channels = grid.shape
        if self.embed:
            # Whole channels are dropped: neighbouring positions would otherwise fill in for each other.
            kept = self._drop(grid.new_ones(images, 1, 1, channels), 1)
            nodes = self.lrgcn(self._drop(self.embed(self.standard_grid(grid) * kept).flatten(1, 2), 2 / 3))
            nodes, attention = (
                self.sem(nodes.unflatten(1, (height, width))) if self.sem else (nodes, 1 / nodes.shape[1])
            )
            # w_c . F_c, summed in the order that also gives each position's part.
            evidence = self.classifier(self._drop(nodes, 2 / 3))
            logits = (attention * evidence).sum(dim=1)
        else:
            evidence, logits = self.classifier.bias.expand(images, height * width, -1), self.classifier.bias
        if self.pooled:
            logits = logits + _POOLED_GAIN * self.pooled(self._drop(self.standard_pooled(features.pooled), 1))
        return LabelScores(logits.float(), evidence.unflatten(1, (height, width)).float())

    def add_to_pooled(self, directions: Tensor) -> None:
        """Add directions . (x - mean) to the logits, for the pooled vector x."""
        if self.pooled:
            self.pooled.weight.data += directions / self.standard_pooled.scale / _POOLED_GAIN

    def _drop(self, values: Tensor, share: float) -> Tensor:
        return F.dropout(values, share * self._dropout, self.training)
