"""Texts as the token numbers that a text tower reads. A text that is too long for it is cut into windows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .encoder_files import EncoderFiles, read_settings


class Windows(NamedTuple):
    #: The tower's arguments, with a row a window.
    inputs: dict[str, Tensor]
    #: For each window, its text's position and its number of tokens.
    owners: Tensor
    lengths: Tensor


Tokenizer = Callable[[Sequence[str]], Windows]


def open_tokenizer(files: EncoderFiles, transformers: Any, length: int) -> Tokenizer:
    """SigLIP was trained on text that was padded to full length, with no attention mask."""
    is_siglip = files.config["model_type"].startswith("siglip")
    settings, pieces = read_settings(files.folder / "tokenizer_config.json"), files.folder / "tokenizer.model"
    if is_siglip and settings.get("tokenizer_class") == "GemmaTokenizer" and pieces.is_file():
        return _sentence_pieces(pieces.read_bytes(), length)
    tokenizer = transformers.AutoTokenizer.from_pretrained(files.folder, trust_remote_code=False)

    def tokenize(texts: Sequence[str]) -> Windows:
        inputs = tokenizer(
            list(texts),
            max_length=length,
            padding="max_length" if is_siglip else "longest",
            truncation=True,
            return_overflowing_tokens=True,
            return_attention_mask=not is_siglip,
            return_tensors="pt",
        )
        owners = inputs.pop("overflow_to_sample_mapping")
        return Windows(dict(inputs), owners, (inputs["input_ids"] != tokenizer.pad_token_id).sum(dim=1))

    return tokenize


def _sentence_pieces(model: bytes, length: int) -> Tokenizer:
    """SigLIP 2's own tokenizer. transformers' copy of it takes two seconds to load."""
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor(model_proto=model)

    def tokenize(texts: Sequence[str]) -> Windows:
        windows = [
            (owner, [*tokens[start : start + length - 1], processor.eos_id()])
            for owner, tokens in enumerate(map(processor.encode, texts))
            for start in range(0, len(tokens) or 1, length - 1)
        ]
        padded = [tokens + [processor.pad_id()] * (length - len(tokens)) for _, tokens in windows]
        owners, lengths = torch.tensor([(owner, len(tokens)) for owner, tokens in windows]).T
        return Windows({"input_ids": torch.tensor(padded)}, owners, lengths)

    return tokenize
