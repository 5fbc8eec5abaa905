"""One contender: `python -m bench.gpu.worker NAME DEVICE SCALE WORK RESULT INPUT...`."""

import sys
from collections.abc import Callable

import numpy as np

from ..byte_kernels import ByteWork, peer_job
from ..grid.jobs import grid_job
from ..grid.work import Generated, Labelling, Search
from ..job import Job, serve
from ..logic.jobs import automaton_job
from ..logic.work import Learning, Life, Soft
from ..networks.frameworks import find_framework
from ..networks.work import Inference, Training
from ..work import Array, Work
from . import backends, crossover, jobs, spilling
from .work import Large, Layers, Scale, works


def _job(name: str, device: str, scale: Scale, work_name: str, inputs: list[Array]) -> Job:
    problem = works(scale)[work_name]
    tf32 = isinstance(problem, Large) and problem.tf32
    libraries: dict[str, Callable[[], backends.Backend]] = {
        "tensord": lambda: backends.tensord_backend(tf32),
        "torch": lambda: backends.torch_backend(device, tf32),
        "torch_compile": lambda: backends.torch_backend(device, tf32, "default"),
        "torch_graphs": lambda: backends.torch_backend(device, tf32, "reduce-overhead"),
        "jax": lambda: backends.jax_backend(tf32),
        "cupy": backends.cupy_backend,
        "cupy_fuse": lambda: backends.cupy_backend(fused=True),
    }
    match name, problem:
        case "device_copy", _:
            return jobs.device_copy(device, scale)
        case "bus_copy", _:
            return jobs.bus_copy(device, work_name, *inputs)
        case "cold" | "cached", Work() as work:
            return jobs.FirstCall(device, work.formula, inputs, cached=name == "cached").job()
        case _, Large() as work:
            return jobs.large(libraries[name](), work, inputs)
        case _, Layers() as work:
            backend = libraries[name]()
            return jobs.queued(backend, work.formula, [[backend.put(x) for x in inputs]], 1)
        case _, (Training() | Inference()) as work:
            return find_framework(name, device).job(work, inputs, scale.calls)
        case _, crossover.Crossover():
            return crossover.sweep(device, inputs)
        case _, spilling.DeepTraining() as work:
            return spilling.training(work, inputs, spills=name == "confined")
        case _, ByteWork() as work:
            return peer_job(work, inputs)
        case _, (Soft() | Learning() | Life()) as work:
            return automaton_job(name, work, inputs, scale.calls)
        case _, (Labelling() | Search() | Generated()) as work:
            return grid_job(name, work, inputs)
    raise ValueError(f"{name} does not run {work_name}")


def main(name: str, device: str, scale: str, work: str, result: str, *inputs: str) -> None:
    arrays = [np.load(path) for path in inputs]
    serve(_job(name, device, Scale(*map(int, scale.split(","))), work, arrays), result)


if __name__ == "__main__":
    main(*sys.argv[1:])
