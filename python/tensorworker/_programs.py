"""The two programs in this package, and the commands that pip puts on PATH for them."""

from __future__ import annotations

import os
import signal
import sys
from typing import Mapping, NoReturn

_HOME = os.path.dirname(os.path.abspath(__file__))
DAEMON = os.path.join(_HOME, "bin", "tensorworkerd")
CONTROL = os.path.join(_HOME, "bin", "tensorworkerctl")

# The bundled libcurl does not know this system. The system's list comes first, for its own CAs.
_CA_FILES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu
    "/etc/pki/tls/certs/ca-bundle.crt",  # Red Hat, Amazon Linux
    "/etc/ssl/ca-bundle.pem",  # SUSE
    os.path.join(_HOME, "ssl", "cacert.pem"),
)


def daemon_environment() -> dict[str, str]:
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    for path in _CA_FILES:
        if not environment.get("SSL_CERT_FILE") and os.path.isfile(path):
            environment["SSL_CERT_FILE"] = path
    return environment


def _run(program: str, environment: Mapping[str, str]) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(program, [program, *sys.argv[1:]], environment)


def tensorworkerd() -> NoReturn:
    _run(DAEMON, daemon_environment())


def tensorworkerctl() -> NoReturn:
    _run(CONTROL, os.environ)
