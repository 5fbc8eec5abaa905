"""A daemon that serves this process alone."""

import os
import re
import subprocess
from collections.abc import Sequence

from ._errors import UnavailableError

STOP_SECONDS = 5


class PrivateDaemon:
    def __init__(self, flags: Sequence[str]) -> None:
        self.token = os.urandom(16).hex()
        settings = {
            "TENSORD_TOKEN": self.token,
            "TENSORD_LISTEN": "127.0.0.1:0",
            "TENSORD_METRICS_LISTEN": "127.0.0.1:0",
        }
        try:
            self._process = subprocess.Popen(
                ["tensord", "--exit-with-stdin", *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={"TENSORD_LOG_LEVEL": "warn", **os.environ, **settings},
                start_new_session=True,  # Ctrl-C is for the client.
            )
        except OSError as error:
            raise UnavailableError(
                f"cannot start tensord ({error.strerror}); put its directory on PATH"
            ) from None
        assert self._process.stdout is not None
        with self._process.stdout as output:
            ready = re.match(rb"tensord ready grpc=(\S+)", output.readline())
        if ready is None:
            self.stop()
            raise UnavailableError(
                f"tensord exited with status {self._process.returncode} before it was ready; "
                "its standard error says why"
            )
        self.address = ready[1].decode()

    def exit_status(self) -> str:
        """Empty while it runs."""
        code = self._process.poll()
        if code is None:
            return ""
        return f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"

    def disown(self) -> None:
        """The daemon exits once no process holds its standard input."""
        assert self._process.stdin is not None
        self._process.stdin.close()

    def stop(self) -> None:
        self.disown()
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
