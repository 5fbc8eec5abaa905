"""Child processes that speak in lines."""

import ipaddress
import os
import re
import secrets
import select
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
BIN_DIR = Path(os.environ.get("TENSORD_BIN_DIR") or ROOT / "build/bin").absolute()
CORES = len(os.sched_getaffinity(0))
PATIENCE_SECONDS = 180

DAEMON = (
    str(BIN_DIR / "tensord"),
    *("--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"),
    *("--device", "cpu", "--log-level", "warn", "--exit-with-stdin"),
)

# The first two can hold OpenBLAS to an older CPU's kernels, at half the speed.
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "GLIBC_TUNABLES", "TENSORD_")
_ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith(_UNSET)},
    "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "client/python")]),
    "TENSORD_TOKEN": secrets.token_hex(16),
}


class Failure(Exception):
    """Why there is no measurement, in words for the table."""


class Process:
    """Runs until the end of its `with` block."""

    def __init__(
        self, command: Sequence[str], directory: Path, environment: Mapping[str, str] | None = None
    ) -> None:
        if not Path(command[0]).exists():
            raise Failure(f"missing: {command[0]} is not built")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=directory,
            env={**_ENVIRONMENT, **(environment or {})},
        )
        assert self._child.stdin is not None and self._child.stdout is not None
        self._input, self._output = self._child.stdin, self._child.stdout

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._log, self._child:
            self._child.kill()

    def ask(self, line: str) -> str:
        try:
            os.write(self._input.fileno(), f"{line}\n".encode())
        except BrokenPipeError:
            raise self._exited() from None
        return self.read_line()

    def end_input(self) -> None:
        self._input.close()

    def read_line(self) -> str:
        if not select.select([self._output], [], [], PATIENCE_SECONDS)[0]:
            raise Failure(f"failed: silent for {PATIENCE_SECONDS} s")
        if line := self._output.readline():
            return line.decode()
        raise self._exited()

    def read_address(self) -> str:
        """Waits for a server's ready line."""
        line = self.read_line()
        if ready := re.search(r"ready \w+=(\S+)", line):
            return ready[1]
        raise Failure(f"failed: printed {line!r} in place of its address")

    def memory_bytes(self, field: str) -> int:
        """A field of /proc/PID/status, such as VmRSS."""
        status = Path(f"/proc/{self._child.pid}/status").read_text()
        if kibibytes := re.search(rf"{field}:\s+(\d+)", status):
            return int(kibibytes[1]) << 10
        raise self._exited()

    def require_loopback(self) -> None:
        for connection in psutil.Process(self._child.pid).net_connections("inet"):
            for end in filter(None, (connection.laddr, connection.raddr)):
                if not ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback:
                    raise Failure(f"failed: has a socket on {end.ip}, which is not loopback")

    def _exited(self) -> Failure:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return Failure(f"failed: {lines[-1] if lines else 'exited with no message'}")
