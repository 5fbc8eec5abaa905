"""The bar for long transfers, on a real terminal. Slow chunks make a small transfer long."""

import os
import re
import sys
import time

import numpy as np
import pytest
from client_helpers import shown

import tensord
from tensord import _progress, _shield, _wire

pytestmark = pytest.mark.usefixtures("session")

HOST = np.ones(2**20, np.float32)


@pytest.fixture(autouse=True)
def _slow_transfers(monkeypatch):
    def slowed(function):
        def slow(*arguments):
            time.sleep(0.01 * (len(arguments[-1]) >= 2**19))
            return function(*arguments)

        return slow

    for name in "field", "chunk_of":
        monkeypatch.setattr(_wire, name, slowed(getattr(_wire, name)))
    for module in _progress, _shield:
        monkeypatch.setattr(module, "REDRAW_SECONDS", 0.002)
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(_progress, "_wanted", None)
    monkeypatch.setenv("TERM", "xterm")


def upload():
    tensord.asarray(HOST)


def test_each_kind_of_transfer_draws_a_bar_and_erases_it(tmp_path):
    x, path = tensord.asarray(HOST), tmp_path / "x.safetensors"
    for title, size, work in [
        ("uploading", 4, upload),
        ("downloading", 4, lambda: np.asarray(x)),
        ("saving", 8, lambda: tensord.save(path, {"a": x, "b": x})),
        ("loading", 8, lambda: tensord.load(path)),
    ]:
        _, *lines, erasure, end = shown(work).split("\r")
        pattern = rf"{title} +(\d+)% \[#*\.*\] of {size}\.0 MiB(, [\d.]+ .iB/s, \d+:\d\d left)? *"
        percents = [int(re.fullmatch(pattern, line)[1]) for line in lines]
        assert percents == sorted(percents) and len(set(percents)) > 1
        assert (erasure, end) == (" " * len(lines[-1]), "")


def test_a_bar_fits_a_narrow_terminal():
    assert max(map(len, shown(upload, columns=30).split("\r"))) == 29


def test_nothing_is_drawn_for_a_short_transfer_or_in_a_pipe(monkeypatch):
    tensord.show_progress(True)
    assert shown(upload, os.pipe) == ""
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 3600)
    assert shown(upload) == ""


def test_the_bar_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("TENSORD_PROGRESS", " Off")
    assert shown(upload) == ""
    tensord.show_progress(True)
    assert "uploading" in shown(upload)
    monkeypatch.delenv("TENSORD_PROGRESS")
    tensord.show_progress(False)
    assert shown(upload) == ""


def test_a_process_with_no_standard_error_transfers(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert np.asarray(tensord.asarray(HOST)).all()


@pytest.mark.long
def test_a_notebook_shows_the_bar_in_the_cell_that_transfers(daemon):
    pytest.importorskip("ipykernel")
    manager, client = pytest.importorskip("jupyter_client.manager").start_new_kernel(env=daemon.env)

    def errors_of(cell):
        messages = []
        reply = client.execute_interactive(cell, timeout=60, output_hook=messages.append)
        assert reply["content"]["status"] == "ok"
        contents = [message["content"] for message in messages]
        return "".join(one["text"] for one in contents if one.get("name") == "stderr")

    try:
        errors_of(
            "import time, numpy as np, tensord; x = tensord.ones(2**22)\n"
            "chunk_of = tensord._wire.chunk_of\n"
            "tensord._wire.chunk_of = lambda message: time.sleep(0.15) or chunk_of(message)"
        )
        assert re.search(r"\rdownloading +\d+% ", errors_of("host = np.asarray(x)"))
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
