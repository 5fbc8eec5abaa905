"""The examples train from scratch. What they write is checked against the rules themselves."""

import dataclasses
import json
import re
import subprocess
import sys

import logic_training
import numpy as np
import pytest
import train_checkerboard
import train_life
from PIL import Image

import tensord
from tensord import logic

SQUARES = (np.indices((16, 16)) // 2).sum(0) % 2 == 1


def run_example(module, folder):
    """The circuit, and the frames of the animation, a pixel for each cell."""
    command = [sys.executable, module.__file__, "--out", folder / "new"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"step +50 .* loss +\d", done.stdout)
    name = module.__name__.removeprefix("train_")
    assert (folder / "new" / f"{name}_loss.png").read_bytes().startswith(b"\x89PNG")
    frames = []
    with Image.open(folder / "new" / f"{name}.gif") as film:
        for number in range(film.n_frames):
            film.seek(number)
            frames.append(np.asarray(film.convert("L")) == 0)
    return logic.Circuit.load(folder / "new" / f"{name}_circuit.json"), np.stack(frames)


def conway(grids):
    shifts = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]
    neighbours = sum(np.roll(grids, shift, (-2, -1)).astype(int) for shift in shifts)
    return (neighbours == 3) | (grids & (neighbours == 2))


def assert_grows_squares(circuit):
    grids = np.random.default_rng(0).random((100, 16, 16, 8)) < 0.5
    # A rare grid may be unlike all the thousand that the training ended on.
    assert (np.asarray(circuit.run(grids, 20))[..., 0] == SQUARES).all((1, 2)).sum() >= 98


def test_life_is_learned(session, tmp_path):
    circuit, frames = run_example(train_life, tmp_path)
    boards = np.unpackbits(np.arange(512, dtype=">u2").view(np.uint8)).reshape(512, 16)[:, 7:]
    boards = boards.reshape(512, 3, 3) == 1
    np.testing.assert_array_equal(
        np.asarray(circuit.run(boards[..., None]))[..., 0], conway(boards)
    )
    assert len(frames) > 100
    np.testing.assert_array_equal(frames[1:, ::6, ::6], conway(frames[:-1, ::6, ::6]))


def test_the_checkerboard_is_learned(session, tmp_path):
    circuit, frames = run_example(train_checkerboard, tmp_path)
    assert_grows_squares(circuit)
    assert 0.3 < (frames[0, ::24, ::24] == SQUARES).mean() < 0.7
    np.testing.assert_array_equal(frames[-1, ::24, ::24], SQUARES)


def test_the_authors_wiring_learns_the_checkerboard(session, outside_data):
    published = json.loads((outside_data / "logic" / "checkerboard_wires.json").read_text())
    start = logic.checkerboard()
    automaton = logic.Automaton(
        *(
            [(own.logits, wires) for own, wires in zip(layers, published[part], strict=True)]
            for part, layers in (("perception", start.perception), ("update", start.update))
        )
    )
    tensord.random.seed(0)
    is_exact, losses = logic_training.solve(train_checkerboard.CHECKERBOARD, automaton)
    assert is_exact
    assert len(losses) <= 350
    assert_grows_squares(automaton.circuit())


def test_an_example_that_runs_out_of_seeds_fails(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["train", "--tries", "2", "--out", str(tmp_path)])
    with pytest.raises(SystemExit, match="No seed gave an exact circuit"):
        logic_training.main(dataclasses.replace(train_life.LIFE, budget=50, frames=2), "", seed=7)
    assert re.findall(r"from seed (\d+)", capsys.readouterr().out) == ["7", "8"]
