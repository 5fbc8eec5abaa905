import re
import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).resolve().parents[3] / "examples" / "digits.py"


def run(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)


def test_the_demo_agrees_with_scikit_learn():
    done = run(DEMO)
    assert done.returncode == 0, done.stdout + done.stderr
    for words in "297 of 297 labels agree", "1797 of 1797 labels agree", "round trips: 1 ":
        assert words in done.stdout


def test_the_demo_fails_on_a_wrong_answer():
    sabotage = "import runpy, tensord; tensord.argmax = tensord.argmin"
    done = run("-c", f"{sabotage}; runpy.run_path({str(DEMO)!r}, run_name='__main__')")
    assert (done.returncode, "disagree" in done.stderr) == (1, True)


def test_a_network_learns_the_digits_at_one_round_trip_an_epoch(tmp_path):
    done = run(DEMO.with_name("train_digits.py"), "--plot", tmp_path / "loss.png")
    assert done.returncode == 0, done.stdout + done.stderr
    right, total = map(int, re.search(r"(\d+) of (\d+) held-out", done.stdout).groups())
    assert right >= 0.98 * total > 400
    assert re.findall(r"round trips: (\d+)", done.stdout) == ["1"] * 30
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
