"""Searches programs of up to three steps for ARC tasks, and draws the tasks that it solves.

Run it with `tensord` on PATH. A task is solved if the first program that gives all its training
outputs gives its test outputs too. arc_programs.py has the steps.
"""

import argparse
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
from arc_programs import Finding, candidates, search, training_tasks
from PIL import Image, ImageDraw, ImageFont
from tqdm import tqdm

import tensord
from tensord import grid

PALETTE = np.frombuffer(
    bytes.fromhex("000000 0074d9 ff4136 2ecc40 ffdc00 aaaaaa f012be ff851b 7fdbff 870c25"), np.uint8
).reshape(10, 3)
COLUMNS = 5
# In pixels.
TILE_WIDTH, TILE_HEIGHT, GRID_SIDE, MARGIN = 320, 240, 130, 10


def picture_of(rows: list[list[int]]) -> Image.Image:
    cells = PALETTE[np.array(rows)]
    scale = min(max(GRID_SIDE // max(cells.shape[:2]), 1), 20)
    pixels = cells.repeat(scale, 0).repeat(scale, 1)
    if scale > 3:
        pixels[::scale] = pixels[:, ::scale] = 70
    picture = Image.fromarray(pixels)
    picture.thumbnail((GRID_SIDE, GRID_SIDE), Image.Resampling.NEAREST)
    return picture


def draw(solved: list[Finding], title: str, path: Path) -> None:
    """A tile for each task: its first test input, what the program makes of it, and the program."""
    answers = grid.fetch(
        *(program(grid.from_json([task.test[0].input])) for task, program, _ in solved if program)
    )
    height = 4 * MARGIN + TILE_HEIGHT * -(-len(solved) // COLUMNS)
    sheet = Image.new("RGB", (COLUMNS * TILE_WIDTH + MARGIN, height), "white")
    pen, large, small = (
        ImageDraw.Draw(sheet),
        ImageFont.load_default(16),
        ImageFont.load_default(11),
    )
    pen.text((MARGIN, MARGIN), title, "black", large)
    for place, ((task, program, _), (answer,)) in enumerate(zip(solved, answers, strict=True)):
        row, column = divmod(place, COLUMNS)
        left, top = MARGIN + column * TILE_WIDTH, 4 * MARGIN + row * TILE_HEIGHT
        before, after = picture_of(task.test[0].input), picture_of(answer["grid"])
        pen.text((left, top), task.id[:32], "black", large)
        top += 22
        sheet.paste(before, (left, top))
        pen.text((left + before.width + MARGIN, top), ">", "gray", large)
        sheet.paste(after, (left + before.width + 3 * MARGIN, top))
        top += max(before.height, after.height) + 4
        pen.text((left, top), textwrap.fill(str(program), 54, max_lines=5), "dimgray", small)
    sheet.save(path, "PNG")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tasks", nargs="?", help="a file or a folder of tasks (default: arckit's training tasks)"
    )
    parser.add_argument("--depth", type=int, choices=(1, 2, 3), default=3)
    parser.add_argument("--out", type=Path, default=Path("arc_solved.png"), help="the picture")
    options = parser.parse_args()
    try:
        tasks = grid.load_tasks(options.tasks) if options.tasks else training_tasks()
        options.out.parent.mkdir(parents=True, exist_ok=True)
    except (OSError, tensord.Error) as error:
        sys.exit(str(error))

    table = candidates(options.depth)
    with tensord.local() as session:  # A private daemon. To use a shared one: tensord.connect().
        print(f"Trying {len(table):,} programs on each of {len(tasks)} tasks, on {session.device}.")
        start = time.perf_counter()
        bar = tqdm(search(session, table, tasks), total=len(tasks), unit="task", disable=None)
        fitted = [finding for finding in bar if finding.program]
        seconds = time.perf_counter() - start

        solved = [finding for finding in fitted if finding.is_solved]
        for task, program, is_solved in sorted(fitted, key=lambda finding: not finding.is_solved):
            has_answers = task.test and all(pair.output for pair in task.test)
            verdict = "solved" if is_solved else "wrong" if has_answers else "untested"
            print(f"{task.id}  {verdict:8}  {program}")
        tried = len(table) * len(tasks)
        print(f"{tried:,} candidates in {seconds:.1f} s: {tried / seconds:,.0f} a second.")
        summary = f"Solved {len(solved)} of {len(tasks)} tasks"
        print(
            f"{summary}; {len(fitted) - len(solved)} more have a program for their training pairs."
        )
        draw(solved, f"{summary}: a test input, and the program's answer", options.out)
    print(f"Wrote {options.out}.")


if __name__ == "__main__":
    main()
