"""Continues a text with DistilGPT2, always taking the likeliest token.

Needs `tensord` on PATH, and `pip install huggingface_hub 'tokenizers<1'`. The weights and the
key-value cache stay on the daemon, where a stored program writes the cache in place. Each token
takes one round trip.

The model is by Hugging Face, under the Apache 2.0 licence.
"""

import argparse
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pretrained import Pretrained, load, read_text
from tokenizers.decoders import DecodeStream

import tensord
from tensord import Array, nn

MODEL = "distilbert/distilgpt2"


class Cache(NamedTuple):
    """One layer's memory of the tokens so far, as [head, position, feature]."""

    keys: Array
    values: Array


class Gpt2:
    def __init__(self, model: Pretrained) -> None:
        self.config = model.config
        self.weights = {name.removeprefix("transformer."): x for name, x in model.weights.items()}
        self.stored = tensord.compile(self.next_token)

    def generate(self, prompt: list[int], count: int) -> Iterator[int]:
        """Stops after `count` tokens, or where the model ends the text."""
        tokens = prompt or [self.config["bos_token_id"]]
        if len(tokens) + count > (limit := self.config["n_positions"]):
            raise ValueError(
                f"the prompt's {len(tokens)} tokens and {count} more pass the model's {limit}"
            )
        heads = self.config["n_head"]
        shape = (heads, len(tokens) + count, self.config["n_embd"] // heads)
        layers = range(self.config["n_layer"])
        caches = [Cache(tensord.zeros(shape), tensord.zeros(shape)) for _ in layers]
        # Positions are data, so after the prompt one program serves every token.
        positions = np.arange(len(tokens))
        for _ in range(count):
            token = int(self.stored(tensord.asarray(tokens), tensord.asarray(positions), caches))
            if token == self.config["eos_token_id"]:
                return
            yield token
            tokens, positions = [token], positions[-1:] + 1

    def next_token(self, tokens: Array, positions: Array, caches: list[Cache]) -> Array:
        vocabulary = self.weights["wte.weight"]
        x = nn.embedding(tokens, vocabulary) + nn.embedding(positions, self.weights["wpe.weight"])
        for index, cache in enumerate(caches):
            layer = f"h.{index}"
            x = x + self.attend(f"{layer}.attn", self.norm(f"{layer}.ln_1", x), positions, cache)
            hidden = self.affine(f"{layer}.mlp.c_fc", self.norm(f"{layer}.ln_2", x))
            x = x + self.affine(f"{layer}.mlp.c_proj", nn.gelu(hidden, approximate="tanh"))
        return tensord.argmax(vocabulary @ self.norm("ln_f", x[-1]))

    def attend(self, name: str, x: Array, positions: Array, cache: Cache) -> Array:
        heads, capacity, features = cache.keys.shape
        parts = self.affine(f"{name}.c_attn", x).reshape((-1, 3, heads, features))
        query, key, value = (parts[:, part].swapaxes(0, 1) for part in range(3))
        cache.keys[:, positions] = key
        cache.values[:, positions] = value
        is_visible = tensord.arange(capacity) <= positions[:, None]
        mixed = nn.attention(query, cache.keys, cache.values, is_visible)
        return self.affine(f"{name}.c_proj", mixed.swapaxes(0, 1).reshape(x.shape))

    def affine(self, name: str, x: Array) -> Array:
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def norm(self, name: str, x: Array) -> Array:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return nn.layer_norm(x, weight.shape, weight, bias, self.config["layer_norm_epsilon"])


def read_prompt(path: Path) -> str:
    """Without the differences that an editor does not show, since each would be another token."""
    text = unicodedata.normalize("NFC", read_text(path)).replace("\N{NO-BREAK SPACE}", " ")
    return "\n".join(line.rstrip() for line in text.strip().splitlines())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("prompt", nargs="?", default="", help="the text to continue")
    source.add_argument("--file", type=Path, help="a UTF-8 file that holds it")
    parser.add_argument("--tokens", type=int, default=40, help="at most (default: %(default)s)")
    parser.add_argument("--model", default=MODEL, help="a folder, or a name on the model hub")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")

    prompt = read_prompt(options.file) if options.file else options.prompt
    with tensord.local():  # A private daemon. To use a shared one: tensord.connect().
        model = load(options.model, "gpt2")
        # A character may span several tokens.
        decoder, unprinted = DecodeStream(skip_special_tokens=True), prompt
        for token in Gpt2(model).generate(model.tokenizer.encode(prompt).ids, options.tokens):
            print(unprinted, decoder.step(model.tokenizer, token) or "", sep="", end="", flush=True)
            unprinted = ""
        print(unprinted)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, tensord.Error) as error:
        sys.exit(str(error))
