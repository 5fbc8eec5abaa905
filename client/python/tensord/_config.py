"""The client config file, which the C++ SDK reads too."""

import os
import re
import reprlib
import tomllib
from collections.abc import Callable
from pathlib import Path

from ._credentials import FILES
from ._devices import device_name
from ._dtypes import DType, DTypeLike, as_dtype, bfloat16, float16, float32, float64
from ._endpoint import Endpoint
from ._errors import InvalidValueError

_FLOATS = {dtype.name: dtype for dtype in (float16, bfloat16, float32, float64)}


def default_float(given: DTypeLike) -> DType:
    name = given.strip().lower() if isinstance(given, str) else as_dtype(given).name
    if name not in _FLOATS:
        raise InvalidValueError(
            f"the default dtype must be one of {', '.join(_FLOATS)}, not {reprlib.repr(name)}"
        )
    return _FLOATS[name]


def _check_device(given: str) -> None:
    if not re.fullmatch(r"[a-z]+(:[0-9]+)?", device_name(given)):
        raise InvalidValueError(
            f"a device is a name such as 'cpu', 'cuda' or 'cuda:0', not {reprlib.repr(given)}"
        )


def _check_path(given: str) -> None:
    if not given.strip():
        raise InvalidValueError("the value is empty; leave the key out for the default")


_CHECKS: dict[str, Callable[[str], object]] = {
    "address": Endpoint,
    "device": _check_device,
    "dtype": default_float,
    **dict.fromkeys(FILES, _check_path),
}


class Config(dict[str, str]):
    """The file's settings, checked, but for those in `ignoring`. Empty if there is no file."""

    def __init__(self, ignoring: tuple[str, ...] = ()) -> None:
        named = os.environ.get("TENSORD_CLIENT_CONFIG")
        directory = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        self._path = named or os.path.join(directory, "tensord", "client.toml")
        if not named and not os.path.exists(self._path):
            return
        for key, value in self._read().items():
            if key in ignoring:
                continue
            if key not in _CHECKS:
                raise self.blame(key, f"no such setting; there are {', '.join(_CHECKS)}")
            if not isinstance(value, str):
                raise self.blame(key, f"needs a quoted string, not {reprlib.repr(value)}")
            try:
                _CHECKS[key](value)
            except InvalidValueError as error:
                raise self.blame(key, error) from None
            if key in FILES:
                value = os.path.join(os.path.dirname(self._path), os.path.expanduser(value.strip()))
            self[key] = value

    def blame(self, key: str, problem: object) -> InvalidValueError:
        return InvalidValueError(f"{self._path}: key {key!r}: {problem}")

    def _read(self) -> dict[str, object]:
        try:
            return tomllib.loads(Path(self._path).read_text("utf-8-sig"))
        except OSError as error:
            problem = f"cannot read the client config file: {error.strerror}"
        except UnicodeDecodeError:
            problem = "the client config file must be saved as UTF-8"
        except tomllib.TOMLDecodeError as error:
            problem = f"the client config file is not valid TOML: {error}"
        raise InvalidValueError(f"{self._path}: {problem}")
