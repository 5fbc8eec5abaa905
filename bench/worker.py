"""One contender, in a process of its own: `python -m bench.worker NAME WORK RESULT INPUT...`."""

import importlib
import os
import sys

import numpy as np

from . import libraries
from .byte_kernels import BYTES, peer_job
from .crowd import CROWDS, crowd_job
from .grid.jobs import grid_job
from .grid.work import GRIDS
from .job import serve
from .logic.jobs import automaton_job
from .logic.work import AUTOMATA
from .loop_idioms import LOOPS, loop_job
from .networks.frameworks import find_framework
from .networks.work import NETWORKS
from .remote import jobs
from .work import WORK


def main(name: str, work: str, result_path: str, *input_paths: str) -> None:
    inputs = [np.load(path) for path in input_paths]
    if work in NETWORKS:
        job = find_framework(name, "cpu").job(NETWORKS[work], inputs)
    elif work in AUTOMATA:
        job = automaton_job(name, AUTOMATA[work], inputs)
    elif work in GRIDS:
        job = grid_job(name, GRIDS[work], inputs)
    elif work in BYTES:
        job = peer_job(BYTES[work], inputs)
    elif work in LOOPS:
        job = loop_job(name, LOOPS[work], inputs)
    elif name in CROWDS:
        job = crowd_job(name, *inputs)
    elif name in libraries.JOBS:
        job = libraries.JOBS[name](WORK[work].formula, inputs)
    else:
        client = importlib.import_module(f"bench.remote.{name}").Client(os.environ["BENCH_ADDRESS"])
        job = jobs.JOBS[work](client, *inputs)
    serve(job, result_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # PyTorch RPC and Dask would wait for their servers.
