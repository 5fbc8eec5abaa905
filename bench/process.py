"""Child processes that speak in lines."""

import ipaddress
import os
import re
import secrets
import select
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parent.parent
BIN_DIR = Path(os.environ.get("TENSORD_BIN_DIR") or ROOT / "build/bin").absolute()
CORES = len(os.sched_getaffinity(0))
PATIENCE_SECONDS = 180
TOKEN = secrets.token_hex(16)


def daemon_on(device: str, *flags: str) -> tuple[str, ...]:
    return (
        str(BIN_DIR / "tensord"),
        *("--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"),
        *("--device", device, "--log-level", "warn", "--exit-with-stdin", *flags),
    )


DAEMON = daemon_on("cpu")

# The first two can hold OpenBLAS to an older CPU's kernels, at half the speed.
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "GLIBC_TUNABLES", "TENSORD_")
_ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith(_UNSET)},
    "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "client/python"), str(ROOT / "examples")]),
    "TENSORD_BIN_DIR": str(BIN_DIR),
    "TENSORD_TOKEN": TOKEN,
    "TENSORD_CLIENT_CONFIG": os.devnull,
}


class Failure(Exception):
    """Why there is no measurement, in words for the table."""


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def adapted(text: str, replacements: Mapping[str, object]) -> str:
    """A shipped file's text, with this machine's paths and ports."""
    for old, new in replacements.items():
        if old not in text:
            raise Failure(f"failed: the file no longer has {old!r}")
        text = text.replace(old, str(new))
    return text


def memory_bytes(pid: int, field: str = "VmRSS") -> int | None:
    """A field of /proc/PID/status. None once the process has exited."""
    kibibytes = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes[1]) << 10 if kibibytes else None


def _socket_addresses(pid: int) -> Iterator[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    """Both ends of each TCP and UDP socket that a process holds."""
    held = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            held.add(os.readlink(descriptor))
    for table in Path(f"/proc/{pid}/net").iterdir():
        if table.name not in ("tcp", "tcp6", "udp", "udp6"):
            continue
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if f"socket:[{fields[9]}]" not in held:
                continue
            for host, port in (end.split(":") for end in fields[1:3]):
                if int(port, 16):
                    words = [int(word, 16) for word in re.findall(".{8}", host)]
                    address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
                    yield getattr(address, "ipv4_mapped", None) or address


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

    def tell(self, line: str) -> None:
        try:
            os.write(self._input.fileno(), f"{line}\n".encode())
        except BrokenPipeError:
            raise self._exited() from None

    def ask(self, line: str) -> str:
        self.tell(line)
        return self.read_line()

    def read_line(self) -> str:
        if not select.select([self._output], [], [], PATIENCE_SECONDS)[0]:
            raise Failure(f"failed: silent for {PATIENCE_SECONDS} s")
        if line := self._output.readline():
            return line.decode()
        raise self._exited()

    def read_all(self) -> str:
        """Waits for it to exit."""
        output = self.read_line() + self._output.read().decode()
        if self._child.wait():
            raise Failure(f"failed: {' '.join(output.split())}")
        return output

    def read_address(self) -> str:
        """Waits for a server's ready line."""
        line = self.read_line()
        if ready := re.search(r"ready \w+=(\S+)", line):
            return ready[1]
        raise Failure(f"failed: printed {line!r} in place of its address")

    def memory_bytes(self, field: str) -> int:
        if (count := memory_bytes(self._child.pid, field)) is not None:
            return count
        raise self._exited()

    def require_loopback(self) -> None:
        for address in _socket_addresses(self._child.pid):
            if not address.is_loopback:
                raise Failure(f"failed: has a socket on {address}, which is not loopback")

    def _exited(self) -> Failure:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        print(*lines[-40:], sep="\n", file=sys.stderr)
        return Failure(f"failed: {lines[-1] if lines else 'exited with no message'}")
