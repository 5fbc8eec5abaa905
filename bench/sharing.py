"""Two tenants on one daemon."""

import hashlib
import secrets
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from .contenders import TENSORD_REMOTE, Contender
from .contest import Arena
from .process import Failure, daemon_on
from .work import WORK

SECONDS = 10


def with_neighbour(weight: int = 1) -> Contender:
    """tensord's Python client, and a second tenant of that weight."""
    token = secrets.token_hex(16)
    digest = hashlib.sha256(token.encode()).hexdigest()
    config = f'[tenants.neighbour]\ntokens = ["sha256:{digest}"]\nweight = {weight}\n'
    return replace(
        TENSORD_REMOTE,
        server=daemon_on("cpu", "--config", "tenants.toml"),
        files={"tenants.toml": config},
        neighbour={"TENSORD_TOKEN": token},
    )


def share_error() -> float:
    """How far a tenant of weight 2 is from doing twice the work of one with three sessions."""
    contender = with_neighbour(weight=2)
    with ExitStack() as stack:
        arena = Arena("products-4", WORK["products-4"], stack)
        first = arena.enter(contender)
        join = partial(arena.join, contender, first)
        heavy, light = join(contender.neighbour), [first, join({}), join({})]
        for entry in (heavy, *light):
            entry.check_first_call()
        for entry in (heavy, *light):
            entry.start_calls(SECONDS)
        # An entry's last call ends after the others have begun to stop.
        times = [entry.await_calls()[:-1] for entry in (heavy, *light)]
        for entry in (heavy, *light):
            entry.check()
    if not all(times):
        raise Failure(f"failed: a session finished no call in {SECONDS} s")
    heavy_rate, *light_rates = (len(calls) / sum(calls) for calls in times)
    return abs(heavy_rate / sum(light_rates) / 2 - 1)
