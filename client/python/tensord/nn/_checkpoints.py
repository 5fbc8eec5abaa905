"""A model, and with it all that training needs to resume, in one safetensors file.

The model's tensors have their `state_dict` names, and the optimiser's start with `optimizer/`.
docs/training.md describes the format.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, BinaryIO

from .. import _files, random
from .._array import Array
from .._errors import FileFormatError, InvalidTypeError, InvalidValueError
from .._files import Path
from .._files.disk import Stored, reading
from .._files.safetensors import Directory, choose
from .._functions import eval
from .._progress import Progress
from ._module import arrays_of, check_fit, check_ties, matching_names, overwrite

if TYPE_CHECKING:
    from ..optim import Optimizer

__all__ = ["load_checkpoint", "save_checkpoint"]

_VERSION = "1"
_PREFIX = "optimizer/"
_VERSION_KEY = "tensord.checkpoint"
_OPTIMIZER_KEY = "tensord.optimizer"
_RANDOM_KEY = "tensord.random"


def save_checkpoint(path: Path, model: Any, optimizer: Optimizer | None = None) -> None:
    """Writes a module, or any tree of arrays. An old file stays until the new one is whole.

    With an optimiser, it also writes that one's state and the state of `tensord.random`.
    """
    # Readers from Hugging Face ask for the first entry, which names PyTorch's layouts.
    metadata = {"format": "pt", _VERSION_KEY: _VERSION}
    if optimizer is not None:
        metadata[_OPTIMIZER_KEY] = type(optimizer).__name__
        metadata[_RANDOM_KEY] = str(random.get_state())
    if not (name := _files.name_of(path)).lower().endswith(".safetensors"):
        raise InvalidValueError(f"a checkpoint's name must end in .safetensors, unlike {name!r}")
    _files.save(name, _arrays(model, optimizer), metadata=metadata)


def load_checkpoint(path: Path, model: Any, optimizer: Optimizer | None = None) -> None:
    """Overwrites a model's arrays from a file, ours or PyTorch's. If it fails, nothing changes.

    With an optimiser, it also restores that one's state and the state of `tensord.random`.
    """
    name, targets = _files.name_of(path), _arrays(model, optimizer)
    with _files.blaming(name), reading(name) as file:
        directory = _checked(_files.read_header(file))
        state = None if optimizer is None else _random_state(directory.metadata, optimizer)
        sources = _fitting(file, directory, targets, optimizer is not None)
    overwrite(targets, sources)
    eval(*targets.values())
    if state is not None:
        random.set_state(state)


def _arrays(model: Any, optimizer: Optimizer | None) -> dict[str, Array]:
    if not (arrays := arrays_of(model)):
        raise InvalidTypeError(f"the model, a {type(model).__name__}, holds no tensord array")
    for name in arrays:
        if name.startswith(_PREFIX):
            raise InvalidValueError(f"names such as {name!r} are reserved for the optimiser")
    state = {} if optimizer is None else optimizer.state_dict()
    return arrays | {_PREFIX + name: x for name, x in state.items()}


def _checked(header: Stored | Directory) -> Directory:
    if isinstance(header, Stored):
        raise FileFormatError("is a .npy file, but a checkpoint is a safetensors file")
    if (version := header.metadata.get(_VERSION_KEY, _VERSION)) != _VERSION:
        raise FileFormatError(
            f"is a checkpoint of version {version[:20]!r}, but this client reads version {_VERSION}"
        )
    return header


def _random_state(metadata: Mapping[str, str], optimizer: Optimizer) -> int:
    """That of a file which this kind of optimiser can resume from."""
    if (saved := metadata.get(_OPTIMIZER_KEY)) is None:
        raise FileFormatError("holds no optimiser's state; load it without an optimiser")
    if saved != (own := type(optimizer).__name__):
        raise FileFormatError(f"holds the state of {saved[:40]!r}, but the optimiser is {own!r}")
    text = metadata.get(_RANDOM_KEY, "")
    if not re.fullmatch("[0-9]{1,20}", text) or int(text) >= 2**64:
        raise FileFormatError(f"has a damaged header: {_RANDOM_KEY} must be a number below 2**64")
    return int(text)


def _fitting(
    file: BinaryIO, directory: Directory, targets: dict[str, Array], resumes: bool
) -> dict[str, Array]:
    """The tensors, which are uploaded once all their names and types are known to fit."""
    given = [name for name in directory.tensors if resumes or not name.startswith(_PREFIX)]
    try:
        chosen = choose(directory, matching_names(targets, given, strict=True))
        for name, stored in chosen.items():
            check_fit(name, stored, targets[name])
        sources = _upload(file, chosen, targets)
        check_ties(targets, sources)
    except (InvalidTypeError, InvalidValueError) as error:
        raise FileFormatError(f"does not fit: {error}") from None
    return sources


def _upload(
    file: BinaryIO, chosen: dict[str, Stored], targets: dict[str, Array]
) -> dict[str, Array]:
    """Each to the device of its target."""
    with Progress("loading", sum(stored.nbytes for stored in chosen.values())) as progress:
        return {
            name: _files.upload(
                targets[name]._recorder, file, stored, targets[name]._type.device, progress
            )
            for name, stored in chosen.items()
        }
