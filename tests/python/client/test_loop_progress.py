"""Watching and stopping a loop. Each loop here has a timeout, in case nothing else stops it."""

import os
import re
import subprocess

import pytest
from client_helpers import eventually, metric, python_command, run_python, shown

import tensord
from tensord import _progress


class Enough(Exception):
    pass


def stop_after(count, heard):
    def callback(progress):
        heard.append(progress)
        if len(heard) == count:
            raise Enough

    return tensord.on_progress(callback)


@tensord.compile
def count_up(i):
    def loss(x):
        tensord.report(half=i * x)
        return x * x

    tensord.report(count=i + 1, rate=0.25)
    tensord.grad(loss)(0.5)
    return i + 1


def test_a_callback_hears_the_reports_and_may_stop_the_loop(session):
    heard, total = [], tensord.zeros((), int)

    def body(i):
        total[...] += 1
        return count_up(i)

    with stop_after(2, heard):
        last = tensord.compile(lambda: tensord.loop(10**12, body, 0, timeout=30))()
    with pytest.raises(Enough):
        int(last)
    for done, count, values in heard:
        assert count == 10**12
        assert values == {"count": done, "rate": 0.25, "half": pytest.approx((done - 1) / 2)}
    assert heard[0].done < heard[1].done
    with pytest.raises(tensord.CancelledError, match="keeps the old value"):
        session.sync()
    assert len(heard) == 2
    assert (int(total), int(count_up(tensord.asarray(1)))) == (0, 2)


def test_the_bar_shows_the_reports_in_a_terminal_alone(session, monkeypatch):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(_progress, "_wanted", True)
    monkeypatch.setenv("TERM", "xterm")

    written, write = [], _progress._write
    monkeypatch.setattr(_progress, "_write", lambda text: write(text) or written.append(text))

    def stop_once_a_rate_is_drawn(_):
        if written and written[-1].rstrip().endswith(("left", "/s")):
            raise Enough

    def watching(run, listening):
        def work():
            with listening, pytest.raises(Enough):
                int(run())

        return work

    def counted():
        return tensord.loop(10**12, count_up, 0, timeout=30)

    def endless():
        return tensord.while_loop(lambda i: i >= 0, count_up, 0, timeout=30)

    values = r"count \S+, rate 0\.25, half \S+"
    for run, pattern in [
        (counted, rf"loop +0% \[\.{{20}}\] \d+/{10**12}, {values}, \d+:\d\d left *"),
        (endless, rf"loop \d+ iterations, {values}, \S+/s *"),
    ]:
        written.clear()
        work = watching(run, tensord.on_progress(stop_once_a_rate_is_drawn))
        *_, line, erasure, end = shown(work, columns=200).split("\r")
        assert re.fullmatch(pattern, line) and (erasure, end) == (" " * len(line), "")
    assert shown(watching(counted, stop_after(2, [])), os.pipe) == ""


def test_ctrl_c_stops_the_loops_that_a_wait_is_for(daemon):
    script = """
        import os, signal
        session, w = tensord.connect(), tensord.zeros(2)
        first, second, unrelated = (session.create_stream() for _ in range(3))

        def endless(timeout=30):
            return tensord.while_loop(lambda x: True, lambda x: x + 1, 0, timeout=timeout)

        def step(i):
            w[...] += 1
            return i

        def outcome(wait):
            try:
                return wait()
            except (KeyboardInterrupt, tensord.Error) as error:
                return type(error).__name__

        def interrupted(wait):
            with tensord.on_progress(lambda _: os.kill(os.getpid(), signal.SIGINT)):
                assert outcome(wait) == "KeyboardInterrupt"

        tensord.loop(10**12, step, 0, timeout=30)
        session.flush()
        queued = endless()
        interrupted(lambda: float(w[0]))
        print(outcome(session.sync), outcome(lambda: int(queued)), w.tolist())

        with unrelated:
            aside = endless(timeout=0.6)
        with first:
            x = endless()
        with second:
            y = x + 1
        interrupted(lambda: int(y))
        print(outcome(lambda: int(y)), outcome(lambda: int(aside)))

        with first:
            x = endless()
        with second:
            y = endless()
        interrupted(session.sync)
        print(outcome(lambda: int(x)), outcome(lambda: int(y)), end=" ")
        print(int(tensord.loop(3, lambda i: i + 1, 0)))
    """
    assert run_python(script, daemon.env).stdout.splitlines() == [
        "CancelledError CancelledError [0.0, 0.0]",
        "CancelledError DeadlineExceededError",
        "CancelledError CancelledError 3",
    ]


@pytest.mark.parametrize("kind", ["soft", "circuit", "compiled"])
def test_a_long_run_of_an_automaton_is_a_loop(start_daemon, kind):
    script = f"""
        import os, signal
        signal.alarm(30)
        automaton, state = tensord.logic.life(seed=0), tensord.ones((64, 64, 1))
        rule = automaton.circuit() if {kind!r} == "circuit" else automaton
        run = tensord.compile(rule.run) if {kind!r} == "compiled" else rule.run
        for _ in range(2):  # The second is recorded by a short cut.
            last = run(state, 10**15)
            try:
                with tensord.on_progress(lambda _: os.kill(os.getpid(), signal.SIGINT)):
                    tensord.eval(last)
            except KeyboardInterrupt:
                print(float(state.sum()))
    """
    assert run_python(script, start_daemon().env).stdout.split() == ["4096.0"] * 2


@pytest.mark.parametrize("is_killed", [False, True])
def test_an_endless_loop_ends_with_its_client_or_its_lease(start_daemon, is_killed):
    daemon = start_daemon("--lease", "500ms" if is_killed else "10m")
    script = """
        x = tensord.while_loop(lambda x: True, lambda x: x + 1, tensord.zeros(1 << 18), timeout=60)
        tensord.default_session().flush()
        import sys
        sys.stdin.read()
    """
    with subprocess.Popen(python_command(script), env=daemon.env, stdin=subprocess.PIPE) as client:
        eventually(lambda: metric(daemon, "tensord_live_bytes") >= 1 << 20)
        if is_killed:
            client.kill()
    eventually(lambda: metric(daemon, "tensord_live_bytes") == 0)
