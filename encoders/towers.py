"""An encoder's two networks in torch: its image tower and its text tower."""

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

from ..core.errors import InputError, ModelError, first_line
from ..core.progress import quiet_logger
from .files import EncoderFiles
from .interface import Detail, Features
from .preprocessing import Preprocessing


class ImageTower(nn.Module):
    """From pixels, as (images, size, size, 3), to features. The pooled ones have unit length."""

    def __init__(self, files: EncoderFiles, preprocessing: Preprocessing, detail: Detail) -> None:
        super().__init__()
        model = _load(files)
        self.tower = getattr(model, "vision_model", model)
        self.projection = getattr(model, "visual_projection", None) or nn.Identity()
        self._detail = detail
        self._arguments = set(inspect.signature(self.tower.forward).parameters)
        self._options = {"output_hidden_states": detail != "pooled" and hasattr(self.tower.config, "patch_size")}
        own_size = Preprocessing.published(files.record.preprocessing).size
        if preprocessing.size != own_size and "interpolate_pos_encoding" in self._arguments:
            self._options["interpolate_pos_encoding"] = True
        if preprocessing.size != own_size and hasattr(getattr(self.tower, "timm_model", None), "set_input_size"):
            raise InputError(f"This timm transformer takes only {own_size} pixels. Leave the size out.")
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(getattr(preprocessing, name)).view(-1, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Features[Tensor]:
        output = self._run((pixels.permute(0, 3, 1, 2).float() - self.get_buffer("mean")) / self.get_buffer("std"))
        last, pooled = output["last_hidden_state"], output.get("pooler_output")
        pooled = F.normalize(self.projection(last[:, 0] if pooled is None else pooled.flatten(1)).float())
        if self._detail == "pooled":
            return Features(pooled)
        if self._detail == "tokens":
            return Features(pooled, _patches(last))
        if self._detail == "patches" and (hidden := output.get("hidden_states")) and last.ndim == 3:
            norm = getattr(self.tower, "layernorm", _normalised)
            return Features(pooled, _patches(torch.cat([norm(_middle(hidden)), norm(hidden[-1])], dim=-1)))
        grid = _grid(last, output.get("hidden_states"))
        if self._detail == "summary":
            return Features(torch.cat([pooled, grid.mean(dim=(1, 2))], dim=1))
        if self._detail in ("grid", "patches"):
            return Features(pooled, grid)
        # SigLIP pools by attention, which works on any part of an image.
        regions = self.tower.head(_cells(last).flatten(0, 2)).float()
        return Features(pooled, grid, F.normalize(regions).reshape(*grid.shape[:3], -1))

    def _run(self, images: Tensor) -> Any:
        inputs = {"pixel_values": images}
        if "spatial_shapes" in self._arguments:  # SigLIP 2's NaFlex models take a list of patches
            patch = self.tower.config.patch_size
            patches = images.unfold(2, patch, patch).unfold(3, patch, patch).permute(0, 2, 3, 4, 5, 1)
            inputs["pixel_values"] = patches.flatten(3).flatten(1, 2)
            inputs["spatial_shapes"] = torch.tensor([patches.shape[1:3]] * len(images))
            mask = "attention_mask" if "attention_mask" in self._arguments else "pixel_attention_mask"
            inputs[mask] = torch.ones_like(inputs["pixel_values"][..., 0])
        try:
            return self.tower(**inputs, **self._options)
        except (ValueError, AssertionError) as error:
            raise ModelError(f"The encoder can't take {images.shape[-1]} pixels ({first_line(error)}).") from error


class PoolingHead(nn.Module):
    """SigLIP's last step, on single tokens: from (1, tokens, channels) to unit vectors in the space of the words."""

    def __init__(self, files: EncoderFiles) -> None:
        super().__init__()
        self.head = _load(files).vision_model.head

    def forward(self, tokens: Tensor) -> Features[Tensor]:
        return Features(F.normalize(self.head(tokens.flatten(0, 1)[:, None]).float()).reshape(tokens.shape))


class TextTower(nn.Module):
    """From what `Tokenizer` gives, as (windows, 2, length), to pooled features of unit length."""

    def __init__(self, files: EncoderFiles) -> None:
        super().__init__()
        self.model = _load(files)
        self.model.vision_model = None
        # SigLIP was trained on text that was padded to full length, with no attention mask.
        self._uses_mask = not files.is_siglip

    def forward(self, tokens: Tensor) -> Features[Tensor]:
        output = self.model.get_text_features(tokens[:, 0], tokens[:, 1] if self._uses_mask else None)
        return Features(F.normalize(output["pooler_output"].float()))


def _grid(last: Tensor, hidden: tuple[Tensor, ...] | None) -> Tensor:
    if last.ndim == 4:
        is_channels_last = last.shape[1] == last.shape[2] != last.shape[3]
        return _normalised(last if is_channels_last else last.permute(0, 2, 3, 1))
    layers = [_middle(hidden), last] if hidden else [last]
    return torch.cat([_cells(_normalised(tokens)).mean(dim=3) for tokens in layers], dim=-1)


def _middle(hidden: tuple[Tensor, ...]) -> Tensor:
    """The last layer is tuned to the whole image. One two thirds of the way up keeps more of the details."""
    return hidden[round((len(hidden) - 1) * 2 / 3)]


def _patches(tokens: Tensor) -> Tensor:
    """As (images, height, width, channels). Class and register tokens come first, and are dropped."""
    side = math.isqrt(int(tokens.shape[1]))
    return torch.unflatten(tokens[:, -side * side :], 1, (side, side))


def _normalised(features: Tensor) -> Tensor:
    return F.layer_norm(features.float(), [int(features.shape[-1])])


def _cells(tokens: Tensor) -> Tensor:
    """Patch tokens in blocks of 2 x 2, as (images, height, width, 4, channels). Averaging a block makes
    training four times as fast, and was no less accurate."""
    grid = _patches(tokens)
    side = int(grid.shape[1])
    doubled = torch.arange(side + side % 2, device=tokens.device).clamp(max=side - 1).view(-1, 2)
    blocks: Tensor = grid[:, doubled][:, :, :, doubled]
    return blocks.transpose(2, 3).flatten(3, 4)


def _load(files: EncoderFiles) -> Any:
    with files.loading(), _quiet():
        config = transformers.AutoConfig.from_pretrained(files.folder, trust_remote_code=False)
        # timm saves this argument, and transformers' wrapper then passes it a second time.
        (getattr(config, "model_args", None) or {}).pop("num_classes", None)
        model, report = transformers.AutoModel.from_pretrained(
            files.folder, config=config, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
        )
    # transformers fills missing weights with random numbers. Classification checkpoints lack a pooler.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise ModelError(f"The encoder '{files.record.name}' lacks weights, such as {missing[0]}.")
    if report["missing_keys"]:
        model.pooler = None
    return model


@contextmanager
def _quiet() -> Iterator[None]:
    had_bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()
    try:
        with quiet_logger("transformers"):
            yield
    finally:
        if had_bars:
            transformers.logging.enable_progress_bar()
