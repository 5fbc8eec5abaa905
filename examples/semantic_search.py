"""Finds the lines of a text file that are closest in meaning to a query, with MiniLM.

Needs `tensord` on PATH, and `pip install huggingface_hub 'tokenizers<1'`. The weights and the
lines' embeddings stay on the daemon: a search sends a few token numbers, and gets back the best
lines' numbers and scores.

The model is by the Sentence Transformers project, under the Apache 2.0 licence.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pretrained import Pretrained, load, read_text

import tensord
from tensord import Array, nn

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256
BATCH = 32


class Encoder:
    """BERT, and the mean of its outputs as a unit vector."""

    def __init__(self, model: Pretrained) -> None:
        self.config, self.tokenizer, self.weights = model.config, model.tokenizer, model.weights
        self.tokenizer.enable_truncation(min(MAX_TOKENS, self.config["max_position_embeddings"]))
        # Each shape is traced and stored once, so it pays to have few of them.
        self.tokenizer.enable_padding(pad_to_multiple_of=8)
        self.stored = tensord.compile(self.forward)

    def embed(self, texts: Sequence[str]) -> Array:
        """One row for each text."""
        encodings = self.tokenizer.encode_batch(texts)
        for text, encoding in zip(texts, encodings, strict=True):
            if encoding.overflowing:
                print(f"Only {len(encoding)} tokens count of: {text[:40]}...", file=sys.stderr)
        tokens = np.array([encoding.ids for encoding in encodings])
        is_text = np.array([encoding.attention_mask for encoding in encodings], bool)
        return self.stored(tensord.asarray(tokens), tensord.asarray(is_text))

    def forward(self, tokens: Array, is_text: Array) -> Array:
        x = nn.embedding(tokens, self.weights["embeddings.word_embeddings.weight"])
        x = x + self.weights["embeddings.token_type_embeddings.weight"][0]
        x = x + self.weights["embeddings.position_embeddings.weight"][: tokens.shape[1]]
        x = self.norm("embeddings", x)
        for index in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{index}"
            x = self.add(f"{layer}.attention.output", x, self.attend(layer, x, is_text))
            hidden = nn.gelu(self.linear(f"{layer}.intermediate.dense", x))
            x = self.add(f"{layer}.output", x, hidden)
        total = tensord.sum(x * is_text[..., None], axis=1)
        return total / tensord.sqrt(tensord.sum(total * total, axis=1, keepdims=True))

    def attend(self, layer: str, x: Array, is_text: Array) -> Array:
        by_head = (*x.shape[:2], self.config["num_attention_heads"], -1)
        query, key, value = (
            self.linear(f"{layer}.attention.self.{part}", x).reshape(by_head).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        mixed = nn.attention(query, key, value, is_text[:, None, None, :])
        return mixed.swapaxes(1, 2).reshape(x.shape)

    def add(self, name: str, x: Array, change: Array) -> Array:
        return self.norm(name, x + self.linear(f"{name}.dense", change))

    def linear(self, name: str, x: Array) -> Array:
        return nn.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, name: str, x: Array) -> Array:
        weight, bias = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return nn.layer_norm(x, weight.shape, weight, bias, self.config["layer_norm_eps"])


class Index:
    def __init__(self, encoder: Encoder, texts: Sequence[str]) -> None:
        self.encoder = encoder
        self.matrix = tensord.empty((len(texts), encoder.config["hidden_size"]))
        # Texts of about one length need little padding.
        order = np.argsort([len(text) for text in texts])
        for start in range(0, len(texts), BATCH):
            rows = order[start : start + BATCH]
            self.matrix[rows] = encoder.embed([texts[row] for row in rows])

    def search(self, query: str, count: int) -> list[tuple[float, int]]:
        """The cosine similarity and the position of the best texts."""
        scores = self.matrix @ self.encoder.embed([query])[0]
        best, rows = tensord.top_k(scores, min(count, len(scores)))
        return list(zip(best.tolist(), rows.tolist(), strict=True))


def read_lines(path: Path) -> dict[int, str]:
    """Those that are not blank, by their numbers."""
    lines = enumerate(read_text(path).split("\n"), start=1)
    if found := {number: line.strip() for number, line in lines if line.strip()}:
        return found
    raise ValueError(f"{path} has no text to search")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="UTF-8 text, with one passage on each line")
    parser.add_argument("queries", nargs="*", help="by default, the lines of standard input")
    parser.add_argument("--top", type=int, default=3, help="lines to show (default: %(default)s)")
    parser.add_argument("--model", default=MODEL, help="a folder, or a name on the model hub")
    options = parser.parse_intermixed_args()
    if options.top < 1:
        parser.error("--top must be at least 1")

    numbers, texts = zip(*read_lines(options.file).items(), strict=True)
    with tensord.local():  # A private daemon. To use a shared one: tensord.connect().
        index = Index(Encoder(load(options.model, "bert")), texts)
        for query in filter(None, map(str.strip, options.queries or sys.stdin)):
            print(query)
            for score, row in index.search(query, options.top):
                print(f"  {score:.3f}  line {numbers[row]}: {texts[row]}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, tensord.Error) as error:
        sys.exit(str(error))
