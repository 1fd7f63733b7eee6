"""Any transformers or timm model as an `Encoder`. Nothing heavy loads until it is first needed."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import torch
from PIL import Image

from ..core.arrays import Floats, unit
from ..core.batching import Batcher
from ..core.cores import map_on_cores
from ..core.devices import choose_device, choose_precision
from ..core.errors import InputError, ModelError, first_line
from ..core.saved_model import EncoderRecord
from ..core.threads import usable_threads
from .backbone import Backbone
from .encoder import Encoder
from .encoder_files import find_encoder
from .encoding import in_chunks
from .tokens import Tokenizer, open_tokenizer

Item = TypeVar("Item")
Result = TypeVar("Result")
Source = TypeVar("Source")

EncoderSource = Encoder | str | os.PathLike[str] | None


class PretrainedEncoder:
    def __init__(self, name: str | os.PathLike[str] | None = None, device: str = "auto") -> None:
        self.device = choose_device(device)
        self.precision = choose_precision(self.device)
        self._files = find_encoder(name)
        self.record = self._files.record
        self.has_text_tower = "text_config" in self._files.config
        # bfloat16 rounds differently with the batch size, and a result must depend on its own input alone.
        self._at_once = 1 if self.precision == "bfloat16" else 8 if self.device.type == "cpu" else 64
        self._cores = min(usable_threads(), torch.get_num_threads()) if self.device.type == "cpu" else 1
        #: How many images keep the device busy.
        self.batch_size = self._at_once * self._cores
        self._lock = threading.RLock()
        self._batcher = Batcher(self._encode_batch, self.batch_size)

    def encode_images(self, images: Sequence[Image.Image]) -> Floats:
        return np.stack(self._batcher(images))

    def _encode_batch(self, images: Sequence[Image.Image]) -> Floats:
        with self._lock:
            processor, tower = self._processor, self._model.get_image_features if self.has_text_tower else self._model
        vectors = self.infer(lambda batch: self._pooled(tower, processor(batch, return_tensors="pt")), images)
        return unit(np.concatenate(vectors))

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        if not self.has_text_tower:
            raise InputError(f"The encoder '{self.record.name}' has no text tower, so it can't read words.")
        with self._lock:
            tower, tokenize = self._text_tower, self._tokenizer
            inputs, owners, lengths = tokenize([text.lower().encode(errors="replace").decode() for text in texts])

        def encode(rows: list[int]) -> Floats:
            return self._pooled(tower, {key: tensor[rows] for key, tensor in inputs.items()})

        vectors = unit(np.concatenate(self.infer(encode, range(len(owners)))))
        weighted = vectors * lengths.numpy()[:, None]
        return unit([weighted[owners.numpy() == index].sum(axis=0) for index in range(len(texts))])

    def backbone(self, size: int | None = None) -> Backbone:
        """The image tower, frozen. Run it through `infer`."""
        with self._lock:
            return Backbone(self._model, self.record.preprocessing, size).to(self.device).eval()

    def trainable_backbone(self, size: int | None = None) -> Backbone:
        """A copy of the image tower, in float32."""
        return Backbone(self._load(), self.record.preprocessing, size)

    def infer(
        self, work: Callable[[list[Item]], Result], items: Sequence[Item], at_once: int | None = None
    ) -> list[Result]:
        """What `work` gives for each batch, without gradients and in the encoder's precision. It runs on several
        threads, so load what it needs first."""

        def run(batch: list[Item]) -> Result:
            reduced = torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bfloat16")
            with torch.inference_mode(), reduced:
                return work(batch)

        size = min(at_once or self._at_once, len(items) // self._cores or len(items))
        with self._lock:
            return map_on_cores(run, list(in_chunks(items, size)), self._cores)

    def _pooled(self, tower: Callable[..., Any], inputs: Mapping[str, torch.Tensor]) -> Floats:
        output = tower(**{key: tensor.to(self.device) for key, tensor in inputs.items()})
        pooled = output.get("pooler_output")
        pooled = output["last_hidden_state"][:, 0] if pooled is None else pooled
        return np.asarray(self.checked(pooled).flatten(1).float().cpu())

    def checked(self, output: torch.Tensor) -> torch.Tensor:
        if not output.isfinite().all():
            raise ModelError(f"The encoder gives no numbers, so its weights are damaged. {self._files.repair}")
        return output

    @cached_property
    def _model(self) -> Any:
        model = self._load()
        self._reduce(child for name, child in model.named_children() if not name.startswith("text_"))
        return model.to(self.device).eval()

    @cached_property
    def _text_tower(self) -> Callable[..., Any]:
        """Apart, because most runs find their words bundled, and never touch its weights."""
        self._reduce(self._model.children())
        return cast(Callable[..., Any], self._model.get_text_features)

    def _reduce(self, parts: Iterable[torch.nn.Module]) -> None:
        """Cast once, not on every call. Norms, embeddings and the residual stream stay in float32."""
        for module in (module for part in parts for module in part.modules()):
            if self.precision == "bfloat16" and isinstance(module, torch.nn.Linear):
                module.bfloat16()

    def _load(self) -> Any:
        with self._loading() as transformers:
            config = transformers.AutoConfig.from_pretrained(self._files.folder, trust_remote_code=False)
            # timm saves this argument, and transformers' wrapper then passes it a second time.
            (getattr(config, "model_args", None) or {}).pop("num_classes", None)
            model, report = transformers.AutoModel.from_pretrained(
                self._files.folder,
                config=config,
                dtype=torch.float32,
                output_loading_info=True,
                trust_remote_code=False,
            )
        # transformers fills missing weights with random numbers. Classification checkpoints lack a pooler.
        missing = sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))
        if missing:
            raise ModelError(f"The encoder '{self.record.name}' lacks weights, such as {missing[0]}.")
        if report["missing_keys"]:
            model.pooler = None
        return model

    @cached_property
    def _processor(self) -> Any:
        with self._loading() as transformers:
            folder = self._files.folder
            return transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        length = self._model.config.text_config.max_position_embeddings
        with self._loading() as transformers:
            return open_tokenizer(self._files, transformers, length)

    @contextmanager
    def _loading(self) -> Iterator[Any]:
        """transformers, silenced for the block, with its many kinds of load error turned into ours."""
        import transformers

        logging = transformers.utils.logging
        verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield transformers
        except Exception as error:
            raise ModelError(
                f"Can't load the encoder in {self._files.folder} ({first_line(error)}). "
                "It must be a whole image model in transformers' or timm's format."
            ) from error
        finally:
            logging.set_verbosity(verbosity)
            if had_bars:
                logging.enable_progress_bar()


def as_encoder(source: EncoderSource, device: str = "auto") -> Encoder:
    """An encoder as it is, or the one of this name or folder."""
    return PretrainedEncoder(source, device) if source is None or isinstance(source, str | os.PathLike) else source


PretrainedSource = PretrainedEncoder | str | os.PathLike[str] | None


def as_pretrained(source: PretrainedSource, device: str = "auto") -> PretrainedEncoder:
    return source if isinstance(source, PretrainedEncoder) else PretrainedEncoder(source, device)


def encoder_for(trained_on: EncoderRecord, given: Source | None) -> Source | str:
    """The encoder that a saved model should run on: the one given, else `$RSKG_ENCODER`, else its own."""
    return given or os.environ.get("RSKG_ENCODER") or trained_on.source
