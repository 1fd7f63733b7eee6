"""The dual-attention module and the losses of Double Knowledge Distillation (Li, Nan and Liu, 2023).

The equations are this project's reading, from the works that the paper builds on: ECA (Wang et al., 2020),
CBAM (Woo et al., 2018) and relational distillation (Park et al., 2019).
"""

import math
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Attended(NamedTuple):
    #: (images, channels, height, width)
    features: Tensor
    #: (images, channels), from 0 to 1
    channel: Tensor
    #: (images, 1, height, width), from 0 to 1
    spatial: Tensor


class Outputs(NamedTuple):
    """What a teacher or a student makes of a batch."""

    logits: Tensor
    embedding: Tensor
    channel: Tensor
    spatial: Tensor


class DualAttention(nn.Module):
    """Channel attention, then spatial attention:

        c = sigmoid(conv1d(mean over positions of x)),    y = 2 c x
        s = sigmoid(conv7x7([mean, max] over channels of y)),    out = 2 s y

    The convolutions start at zero, so that the module starts as the identity inside a pretrained network.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        reach = int((math.log2(channels) + 1) / 2) // 2
        self.across_channels = nn.Conv1d(1, 1, 2 * reach + 1, padding=reach, bias=False)
        self.across_space = nn.Conv2d(2, 1, 7, padding=3, bias=False)
        for weights in self.parameters():
            nn.init.zeros_(weights)

    def forward(self, features: Tensor) -> Attended:
        channel = self.across_channels(features.mean(dim=(2, 3))[:, None]).sigmoid()[:, 0]
        features = features * (2 * channel[:, :, None, None])
        summary = torch.cat([features.mean(dim=1, keepdim=True), features.amax(dim=1, keepdim=True)], dim=1)
        spatial = self.across_space(summary).sigmoid()
        return Attended(features * (2 * spatial), channel, spatial)


def triplet_loss(embeddings: Tensor, classes: Tensor, margin: float = 0.3) -> Tensor:
    """The mean of max(0, d(a, p) - d(a, n) + margin) over the batch's triplets, on unit vectors. One network
    embeds all three images, which is what makes it Siamese."""
    distances = _distances(F.normalize(embeddings.float()))
    is_same = classes[:, None] == classes
    anchors, positives = (is_same & ~torch.eye(len(classes), dtype=torch.bool, device=classes.device)).nonzero().T
    is_negative = ~is_same[anchors]
    shortfalls = (distances[anchors, positives, None] - distances[anchors] + margin).relu()
    return (shortfalls * is_negative).sum() / is_negative.sum().clamp(min=1)


def attention_loss(student: Outputs, teacher: Outputs) -> Tensor:
    """DA distillation: the squared distance between the unit-length attentions, spatial plus channel. Where the
    two differ in size, both are averaged down to the smaller."""
    side = min(student.spatial.shape[-1], teacher.spatial.shape[-1])
    channels = min(student.channel.shape[1], teacher.channel.shape[1])

    def attentions(outputs: Outputs) -> Tensor:
        spatial = _averaged(_averaged(outputs.spatial, side).mT, side).flatten(1)
        channel = _averaged(outputs.channel, channels)
        return torch.cat([F.normalize(spatial), F.normalize(channel)], dim=1)

    return (attentions(student) - attentions(teacher)).square().sum(dim=1).mean()


@cache
def _pooling_weights(length: int, size: int, device: torch.device) -> Tensor:
    return F.adaptive_avg_pool1d(torch.eye(length), size).to(device)


def _averaged(values: Tensor, size: int) -> Tensor:
    """Adaptive average pooling of the last axis, as a product. MPS pools only to sizes that divide."""
    with torch.autocast(values.device.type, enabled=False):
        return values.float() @ _pooling_weights(values.shape[-1], size, values.device)


def structure_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """SS distillation: Huber losses between the two batches' distances, each over their mean, and (twice)
    between the cosines of their angles. Moving, turning or scaling either batch changes nothing."""
    with torch.autocast(student.device.type, enabled=False):
        (distances, angles), (their_distances, their_angles) = _structure(student.float()), _structure(teacher.float())
        return F.smooth_l1_loss(distances, their_distances) + 2 * F.smooth_l1_loss(angles, their_angles)


def _structure(points: Tensor) -> tuple[Tensor, Tensor]:
    distances, count = _distances(points), len(points)
    directions = F.normalize(points[None] - points[:, None], dim=2, eps=1e-4)
    return distances * (count * (count - 1)) / distances.sum().clamp(min=1e-6), directions @ directions.mT


def _distances(points: Tensor) -> Tensor:
    """Not `torch.cdist`, whose gradient MPS lacks."""
    distances: Tensor = torch.linalg.vector_norm(points[None] - points[:, None], dim=2)
    return distances
