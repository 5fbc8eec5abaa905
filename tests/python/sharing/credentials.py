"""Certificates, and a way to try both SDKs with the same credentials."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import tensord as td


class Identity(NamedTuple):
    cert: Path
    key: Path

    def as_client(self):
        return {"client_cert": self.cert, "client_key": self.key}


def openssl(command, *words):
    subprocess.run(["openssl", *command.split(), *words], check=True, capture_output=True)


def issue(directory, name, issuer=None, key="ec -pkeyopt ec_paramgen_curve:P-256"):
    """With no issuer, an authority."""
    made = Identity(directory / f"{name}.pem", directory / f"{name}.key")
    words = ["-subj", f"/CN={name}", "-out", made.cert, "-keyout", made.key]
    if issuer:
        words += ["-CA", issuer.cert, "-CAkey", issuer.key]
        words += ["-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
        words += ["-addext", "basicConstraints=CA:FALSE"]
    openssl(f"req -x509 -nodes -days 1 -newkey {key}", *words)
    return made


def try_python(address=None, **options):
    """What went wrong, or "ok"."""
    try:
        with td.connect(address, **options):
            assert int(td.sum(td.arange(4))) == 6
    except td.Error as error:
        return str(error)
    return "ok"


def try_tensorctl(address=None, **options):
    """The same through the C++ SDK."""
    flags = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in {"address": address, **options}.items()
        if value is not None
    ]
    done = subprocess.run(
        ["tensorctl", "info", *flags], env=os.environ, capture_output=True, text=True, timeout=30
    )
    return done.stderr if done.returncode else "ok"
