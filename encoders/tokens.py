"""Texts as the token numbers that a text tower reads. A text that is too long for it is cut into windows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..core.arrays import Indices
from .files import EncoderFiles, read_settings


class Tokenizer:
    def __init__(self, files: EncoderFiles) -> None:
        self._length = files.config["text_config"].get("max_position_embeddings", 64 if files.is_siglip else 77)
        settings, pieces = read_settings(files.folder / "tokenizer_config.json"), files.folder / "tokenizer.model"
        self._encode: Callable[[str], list[int]]
        with files.loading():
            if files.is_siglip and settings.get("tokenizer_class") == "GemmaTokenizer" and pieces.is_file():
                import sentencepiece  # SigLIP 2's own tokenizer: transformers' copy of it takes seconds to load

                processor = sentencepiece.SentencePieceProcessor(model_proto=pieces.read_bytes())
                self._encode, self._padding = processor.encode, processor.pad_id()
                framed = processor.encode("a", add_eos=True)
            else:
                import transformers

                tokenizer = transformers.AutoTokenizer.from_pretrained(files.folder, trust_remote_code=False)
                self._encode = partial(tokenizer.encode, add_special_tokens=False, verbose=False)
                self._padding = tokenizer.pad_token_id
                framed = tokenizer.encode("a")
        # The special tokens that the tokenizer puts around a word go around each window.
        word = self._encode("a")
        start = framed.index(word[0])
        self._before, self._after = framed[:start], framed[start + len(word) :]

    def __call__(self, text: str) -> Indices:
        """Shape (windows, 2, length): each window's padded tokens, and a mask that is 0 on the padding."""
        tokens, room = self._encode(text), self._length - len(self._before) - len(self._after)
        windows = []
        for start in range(0, len(tokens) or 1, room):
            window = [*self._before, *tokens[start : start + room], *self._after]
            padding = self._length - len(window)
            windows.append([window + [self._padding] * padding, [1] * len(window) + [0] * padding])
        return np.array(windows, dtype=np.int64)
