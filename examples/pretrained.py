"""What the examples with pretrained models share: a model's files, and the user's."""

import json
from dataclasses import dataclass
from os.path import isdir
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from tokenizers import Tokenizer

import tensord
from tensord import Array

FILES = ["config.json", "tokenizer.json", "model.safetensors"]


@dataclass(frozen=True)
class Pretrained:
    config: dict[str, Any]
    tokenizer: Tokenizer
    weights: dict[str, Array]


def load(name: str, model_type: str) -> Pretrained:
    """From a folder, or else from the Hugging Face hub. The weights go to the default session."""
    try:
        folder = Path(name if isdir(name) else snapshot_download(name, allow_patterns=FILES))
    except HFValidationError:
        raise ValueError(f"{name} is neither a folder nor the name of a model") from None
    config = json.loads(read_text(folder / "config.json"))
    if (found := config.get("model_type")) != model_type:
        raise ValueError(f"{name} is a model of the type {found!r}, not {model_type!r}")
    tokenizer = Tokenizer.from_str(read_text(folder / "tokenizer.json"))
    return Pretrained(config, tokenizer, tensord.load(folder / "model.safetensors"))


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} must be saved as UTF-8: {error}") from None
