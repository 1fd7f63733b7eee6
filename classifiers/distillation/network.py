"""The student: a small network with a dual-attention module."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from timm.models.resnet import BasicBlock, ResNet
from torch import Tensor, nn

from ...core.errors import InputError, first_line
from ...encoders.weights import load_tensors
from .dkd import DualAttention, Outputs
from .settings import PAPER_STUDENT
from .student import Student

_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


class StudentNetwork(nn.Module):
    """The paper's student is a ResNet-10 with the module after its first convolution. Any other has it on its
    last feature map, where the teacher's is."""

    def __init__(self, body: Any, architecture: dict[str, Any]) -> None:
        super().__init__()
        self.body, self.architecture, self.is_pretrained = body, architecture, False
        self._is_papers = architecture["name"] == PAPER_STUDENT
        self.attention = DualAttention(body.conv1.out_channels if self._is_papers else body.num_features)
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(architecture[name]).view(-1, 1, 1), persistent=False)

    @classmethod
    def pretrained(cls, name: str, classes: int, size: int) -> StudentNetwork:
        """With timm's weights for it, if there are any."""
        if name == PAPER_STUDENT:
            return cls.rebuild({"name": name, "arguments": {}, **_IMAGENET}, classes)
        is_folder = Path(name).expanduser().is_dir()
        source = f"local-dir:{Path(name).expanduser()}" if is_folder else name.removeprefix("timm/")
        source = f"hf-hub:{source}" if "/" in source and ":" not in source else source
        try:
            has_weights = ":" in source or "." in source or timm.is_model_pretrained(source)
            body: Any = timm.create_model(source, pretrained=has_weights, num_classes=classes)
            arguments = {"img_size": size} if body.pretrained_cfg.get("fixed_input_size") else {}
            if arguments:
                body = timm.create_model(source, pretrained=has_weights, num_classes=classes, img_size=size)
            colours = {key: body.pretrained_cfg.get(key, default) for key, default in _IMAGENET.items()}
            network = cls(body, {"name": body.pretrained_cfg["architecture"], "arguments": arguments, **colours})
            network.eval()(torch.zeros(1, 3, size, size))
            cls.rebuild(network.architecture, classes).load_state_dict(network.state_dict())
        except Exception as error:  # timm passes on the hub's errors, and each architecture's own
            raise InputError(
                f"Can't use '{name}' as a student of {size} pixels ({first_line(error)}). "
                "Give 'paper', or a timm model's name or folder, and check the network connection."
            ) from error
        network.is_pretrained = has_weights
        if isinstance(classifier := body.get_classifier(), nn.Linear):
            nn.init.zeros_(classifier.weight)  # random answers would first undo the pretrained features
        return network

    @classmethod
    def rebuild(cls, architecture: dict[str, Any], classes: int) -> StudentNetwork:
        """With random weights, and no download."""
        if architecture["name"] == PAPER_STUDENT:
            return cls(ResNet(BasicBlock, (1, 1, 1, 1), num_classes=classes), architecture)  # type: ignore[arg-type]
        if not timm.is_model(architecture["name"]):
            raise InputError(f"This version of timm has no model '{architecture['name']}'.")
        return cls(
            timm.create_model(architecture["name"], num_classes=classes, **architecture["arguments"]), architecture
        )

    @classmethod
    def of(cls, student: Student) -> StudentNetwork:
        network = cls.rebuild(student.manifest.settings["architecture"], len(student.manifest.labels))
        load_tensors(network, student.tensors, "network")
        return network.eval()

    def forward(self, pixels: Tensor) -> Outputs:
        """From (images, 3, size, size), with values from 0 to 255."""
        return self.with_map(pixels)[0]

    def with_map(self, pixels: Tensor) -> tuple[Outputs, Tensor]:
        """Also the last feature map, as (images, channels, height, width)."""
        body, inputs = self.body, (pixels - self.get_buffer("mean")) / self.get_buffer("std")
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        if self._is_papers:
            attended = self.attention(body.act1(body.bn1(body.conv1(inputs))))
            last = features = body.layer4(body.layer3(body.layer2(body.layer1(body.maxpool(attended.features)))))
        else:
            features = body.forward_features(inputs)
            attended = self.attention(last := self._as_map(features))
            features = self._from_map(attended.features, features)
        embedding = body.forward_head(features, pre_logits=True)
        classifier = body.get_classifier()
        logits = (
            classifier(F.dropout(embedding, 0.1, self.training))
            if isinstance(classifier, nn.Linear)
            else body.forward_head(features)
        )
        return Outputs(logits.float(), embedding, attended.channel, attended.spatial), last

    def early_layers(self) -> list[nn.Module]:
        """Those down to a quarter of the input's size. They cost the most to train, and edges are edges anywhere."""
        stages = getattr(self.body, "feature_info", [])
        last = next((stage["module"] for stage in reversed(list(stages)) if stage["reduction"] <= 4), None)
        leaves = [(name, module) for name, module in self.body.named_modules() if list(module.parameters(False))]
        inside = [n for n, (name, _) in enumerate(leaves) if f"{name}.".startswith(f"{last}.")]
        return [module for _, module in leaves[: max(inside, default=-1) + 1]]

    def _as_map(self, features: Tensor) -> Tensor:
        if features.ndim == 3:
            tokens = features[:, getattr(self.body, "num_prefix_tokens", 0) :]
            return torch.unflatten(tokens.mT, 2, (round(tokens.shape[1] ** 0.5), -1))
        return features if features.shape[1] == self.body.num_features else features.permute(0, 3, 1, 2)

    def _from_map(self, attended: Tensor, like: Tensor) -> Tensor:
        if like.ndim == 3:
            tokens = attended.flatten(2).mT
            # A class token would otherwise bypass the attention.
            return torch.cat(
                [like[:, : like.shape[1] - tokens.shape[1]] + tokens.mean(dim=1, keepdim=True), tokens], dim=1
            )
        return attended if like.shape[1] == self.body.num_features else attended.permute(0, 2, 3, 1)


class Logits(nn.Module):
    """A student at work: from uint8 pixels, as (images, size, size, 3), to its logits alone."""

    def __init__(self, network: StudentNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        return (self.network(pixels.permute(0, 3, 1, 2).float()).logits,)
