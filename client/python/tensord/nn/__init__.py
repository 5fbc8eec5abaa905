"""Neural networks."""

from ._ops import *  # noqa: F403
