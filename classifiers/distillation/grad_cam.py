"""Where a student looks: Grad-CAM (Selvaraju et al., 2017)."""

from __future__ import annotations

import torch
from PIL import Image

from ...imagery.heat import Heat, as_heat
from .student import Student, student_pixels


def grad_cam(student: Student, image: Image.Image, label: str) -> Heat:
    """relu(sum over channels k of a_k A_k), where A is the last feature map, and a_k the mean gradient of the
    label's logit over A_k."""
    network = student.network
    pixels = torch.tensor(student_pixels(image, student.size), device=network.get_buffer("mean").device)
    with torch.enable_grad():
        outputs, features = network.with_map(pixels.permute(2, 0, 1)[None].float())
        (gradients,) = torch.autograd.grad(outputs.logits[0, student.manifest.labels.index(label)], features)
    return as_heat((gradients.mean(dim=(2, 3), keepdim=True) * features.detach()).sum(dim=1)[0].relu().cpu().numpy())
