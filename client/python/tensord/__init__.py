"""Lazy arrays that live on a tensord daemon.

Ops are recorded, and sent as one batch when a result is needed:

    with tensord.connect("127.0.0.1:7447"):
        x = tensord.asarray([1.0, 2.0, 3.0])
        float(tensord.sum(tensord.tanh(x * 2)))

The package is a namespace of the Python Array API standard, with its linalg and fft extensions.
"""

from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import _numpy_names
from . import fft as fft
from . import grid as grid
from . import linalg as linalg
from . import logic as logic
from . import mem as mem
from . import nn as nn
from . import optim as optim
from . import random as random
from ._array import Array as Array
from ._compile import compile as compile
from ._compile import recompute as recompute
from ._creation import *  # noqa: F403
from ._custom import custom_kernel as custom_kernel
from ._devices import Device as Device
from ._dtypes import DType as DType
from ._dtypes import bfloat16 as bfloat16
from ._dtypes import bool_ as bool_
from ._dtypes import complex64 as complex64
from ._dtypes import complex128 as complex128
from ._dtypes import float16 as float16
from ._dtypes import float32 as float32
from ._dtypes import float64 as float64
from ._dtypes import int8 as int8
from ._dtypes import int16 as int16
from ._dtypes import int32 as int32
from ._dtypes import int64 as int64
from ._dtypes import uint8 as uint8
from ._dtypes import uint16 as uint16
from ._dtypes import uint32 as uint32
from ._dtypes import uint64 as uint64
from ._errors import *  # noqa: F403
from ._fetch import fetch as fetch
from ._files import load as load
from ._files import save as save
from ._functions import *  # noqa: F403
from ._gradients import grad as grad
from ._gradients import stop_gradient as stop_gradient
from ._gradients import value_and_grad as value_and_grad
from ._inspection import *  # noqa: F403
from ._interchange import from_dlpack as from_dlpack
from ._loop_progress import LoopProgress as LoopProgress
from ._loop_progress import on_progress as on_progress
from ._loops import loop as loop
from ._loops import report as report
from ._loops import scan as scan
from ._loops import while_loop as while_loop
from ._names import NameInfo as NameInfo
from ._numpy_names import *  # noqa: F403
from ._ops import *  # noqa: F403
from ._progress import show_progress as show_progress
from ._published_function import PublishedFunction as PublishedFunction
from ._session import Session as Session
from ._session import connect as connect
from ._session import create_stream as create_stream
from ._session import default_session as default_session
from ._session import devices as devices
from ._session import local as local
from ._session import sync as sync
from ._stats import Stats as Stats
from ._stream import Stream as Stream
from ._tree import Node as Node
from ._view_functions import *  # noqa: F403
from .linalg import matmul as matmul
from .linalg import tensordot as tensordot
from .linalg import vecdot as vecdot

__version__ = "0.1.0"
__array_api_version__ = "2025.12"

bool = bool_
newaxis = None

if not _TYPE_CHECKING:  # It would hide every misspelling from a type checker.
    __getattr__ = _numpy_names.refuse
