"""Random views of training images."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

_SMALLEST_CROP = 0.6
_COLOUR_JITTER = 0.15


def random_views(count: int) -> Tensor:
    """Affine maps, as (count, 2, 3), that each crop, mirror and turn by right angles."""
    scale = _SMALLEST_CROP + (1 - _SMALLEST_CROP) * torch.rand(count)
    angle, mirror = torch.randint(4, (count,)) * math.pi / 2, torch.randint(2, (count,)) * 2 - 1
    cosine, sine, shift = scale * angle.cos(), scale * angle.sin(), (1 - scale) * (2 * torch.rand(2, count) - 1)
    return torch.stack([cosine * mirror, -sine, shift[0], sine * mirror, cosine, shift[1]], dim=1).view(count, 2, 3)


def in_view(batch: Tensor, views: Tensor, side: int | None = None) -> Tensor:
    """It takes images and attention maps alike, so that a cached map still lies over its image."""
    grid = F.affine_grid(views.to(batch.device), [len(batch), 1, *[side or batch.shape[-1]] * 2], align_corners=False)
    # Staying between the outermost pixels' centres is border padding, which MPS lacks.
    reach = 1 - 1 / batch.shape[-1]
    return F.grid_sample(batch.float(), grid.clamp(-reach, reach), align_corners=False)


def jitter_colours(pixels: Tensor) -> Tensor:
    def around_one(channels: int, spread: float) -> Tensor:
        return 1 + spread * torch.randn(len(pixels), channels, 1, 1, device=pixels.device)

    level = pixels.mean(dim=(1, 2, 3), keepdim=True)
    return (pixels - level) * around_one(1, _COLOUR_JITTER) + level * around_one(1, _COLOUR_JITTER) * around_one(
        3, _COLOUR_JITTER / 4
    )
