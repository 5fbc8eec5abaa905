"""One contender, in a process of its own: `python -m bench.worker NAME WORK RESULT INPUT...`.

Each line of standard input is a number of seconds. The worker calls its job for that long, and at
least once, and answers with one line of the calls' times. When the input ends, it writes the last
call's result to RESULT and prints "saved". The files are .npy. native/worker.cc does the same.
"""

import importlib
import os
import sys

import numpy as np

from . import libraries
from .job import Timer
from .remote import jobs
from .work import WORK


def main(name: str, work: str, result_path: str, *input_paths: str) -> None:
    inputs = [np.load(path) for path in input_paths]
    if name in libraries.JOBS:
        job = libraries.JOBS[name](WORK[work].formula, inputs)
    else:
        client = importlib.import_module(f"bench.remote.{name}").Client(os.environ["BENCH_ADDRESS"])
        job = jobs.JOBS[work](client, *inputs)
    timer = Timer(job)
    for line in sys.stdin:
        print(*timer.time_calls(float(line)), flush=True)
    np.save(result_path, np.asarray(job.read(timer.result)))
    print("saved", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # PyTorch RPC and Dask would wait for their servers.
