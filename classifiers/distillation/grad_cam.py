"""Where a student looks: Grad-CAM (Selvaraju et al., 2017)."""

import torch

from ...encoders.interface import Pixels
from ...imagery.heat import Heat, as_heat
from .network import StudentNetwork


def grad_cam(network: StudentNetwork, pixels: Pixels, column: int) -> Heat:
    """relu(sum over channels k of a_k A_k), where A is the last feature map, and a_k the mean gradient of the
    label's logit over A_k."""
    with torch.enable_grad():
        outputs, features = network.with_map(torch.tensor(pixels).permute(2, 0, 1)[None].float())
        (gradients,) = torch.autograd.grad(outputs.logits[0, column], features)
    return as_heat((gradients.mean(dim=(2, 3), keepdim=True) * features.detach()).sum(dim=1)[0].relu().cpu().numpy())
