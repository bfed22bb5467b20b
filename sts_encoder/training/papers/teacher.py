"""A pretrained transformer as a Siamese tower, scored by cosine."""

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging

from sts_encoder.encoder.siamese.words import Lexicon
from sts_encoder.errors import InputError
from sts_encoder.training.papers.towers import Reader, Tower


class Teacher(Tower):
    """Encodes each sentence alone, so that once sentences are encoded, any pair of them is labelled free."""

    def __init__(self, name: str, bfloat16: bool = False) -> None:
        super().__init__()
        self.settings = (name, bfloat16)
        self._bfloat16 = bfloat16
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(name)
            self.transformer = AutoModel.from_pretrained(name, use_safetensors=True)
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"cannot load the teacher {name} ({cause}): give a hub name or a folder"
            ) from None
        self.transformer.get_input_embeddings().requires_grad_(False)

    def reader(self, sentences: pa.Array) -> Reader:
        pieces = self.tokenizer(sentences.to_pylist(), truncation=True)["input_ids"]

        def read(rows: np.ndarray) -> Tensor:
            batch = self.tokenizer.pad({"input_ids": [pieces[row] for row in rows]}, return_tensors="pt")
            batch = batch.to(self.transformer.device)
            with torch.autocast(self.transformer.device.type, torch.bfloat16, self._bfloat16):
                states = self.transformer(**batch).last_hidden_state.float()
            return nn.functional.normalize((states * batch["attention_mask"][:, :, None]).sum(dim=1))

        return read

    def similarity(self, a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(dim=1)

    def lexicon(self, words: pa.Array) -> Lexicon:
        """Input vectors of `words` and of the teacher's own whole words, each the mean over its pieces."""
        known = self.tokenizer.batch_decode([[piece] for piece in range(len(self.tokenizer))])
        wanted = list(dict.fromkeys([*words.to_pylist(), *(w for w in map(str.strip, known) if w.isalnum())]))
        pieces = self.tokenizer(wanted, add_special_tokens=False)["input_ids"]
        kept = {
            word: ids
            for word, ids in zip(wanted, pieces, strict=True)
            if ids and self.tokenizer.unk_token_id not in ids
        }
        table = self.transformer.get_input_embeddings().weight.cpu()
        flat = torch.tensor([piece for ids in kept.values() for piece in ids])
        starts = torch.tensor([0, *map(len, kept.values())]).cumsum(0)[:-1]
        vectors = nn.functional.embedding_bag(flat, table, starts).numpy()
        return Lexicon(pa.array(list(kept), pa.large_string()), vectors - vectors.mean(axis=0))
