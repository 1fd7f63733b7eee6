"""Texts as the token numbers that a text tower reads. A text that is too long for it is cut into windows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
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


@dataclass(frozen=True)
class Tokenizer:
    #: From a text to its tokens, without special ones.
    encode: Callable[[str], list[int]]
    #: The special tokens around each window.
    before: list[int]
    after: list[int]
    padding: int
    length: int
    #: SigLIP was trained on text that was padded to full length, with no attention mask.
    uses_mask: bool

    def __call__(self, texts: Sequence[str]) -> Windows:
        room = self.length - len(self.before) - len(self.after)
        owners, windows = [], []
        for owner, tokens in enumerate(map(self.encode, texts)):
            for start in range(0, len(tokens) or 1, room):
                owners.append(owner)
                windows.append([*self.before, *tokens[start : start + room], *self.after])
        lengths = torch.tensor([len(window) for window in windows])
        width = int(lengths.max()) if self.uses_mask else self.length
        inputs = {"input_ids": torch.tensor([window + [self.padding] * (width - len(window)) for window in windows])}
        if self.uses_mask:
            inputs["attention_mask"] = (torch.arange(width) < lengths[:, None]).long()
        return Windows(inputs, torch.tensor(owners), lengths)


def open_tokenizer(files: EncoderFiles, transformers: Any, length: int) -> Tokenizer:
    is_siglip = files.config["model_type"].startswith("siglip")
    settings, pieces = read_settings(files.folder / "tokenizer_config.json"), files.folder / "tokenizer.model"
    if is_siglip and settings.get("tokenizer_class") == "GemmaTokenizer" and pieces.is_file():
        import sentencepiece  # SigLIP 2's own tokenizer: transformers' copy of it takes two seconds to load

        processor = sentencepiece.SentencePieceProcessor(model_proto=pieces.read_bytes())
        return Tokenizer(processor.encode, [], [processor.eos_id()], processor.pad_id(), length, uses_mask=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(files.folder, trust_remote_code=False)
    encode = partial(tokenizer.encode, add_special_tokens=False)
    word, framed = encode("a"), tokenizer.encode("a")
    start = framed.index(word[0])
    before, after = framed[:start], framed[start + len(word) :]
    return Tokenizer(encode, before, after, tokenizer.pad_token_id, length, uses_mask=not is_siglip)
