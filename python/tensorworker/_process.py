"""Replacing a Python process, which may have threads, buffers and timers, with another program."""

from __future__ import annotations

import contextlib
import ctypes
import logging
import os
import signal
import sys
from typing import Iterator, NoReturn

# Not every build of Python has os.memfd_create, and signal.signal works only on the main thread.
_libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def inherited_file(text: str) -> Iterator[str]:
    """The path of a file in memory, valid in this process and in all that it becomes or starts.

    So the daemon can read it again at a reload or a restart, and nothing is left to clean up.
    """
    descriptor = _libc.memfd_create(b"tensorworker.conf", 0)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), "memfd_create")
    with open(descriptor, "w", encoding="utf-8", errors="surrogatepass") as file:
        file.write(text)
        file.flush()
        yield f"/proc/self/fd/{descriptor}"


def _flush() -> None:
    logging.shutdown()
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        if stream:
            with contextlib.suppress(OSError, ValueError):  # It is broken or closed.
                stream.flush()
    _libc.fflush(None)


def _reset_signals() -> None:
    """Timers, ignored signals and the mask all outlast an exec."""
    for timer in (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF):
        signal.setitimer(timer, 0)
    for number in signal.valid_signals():
        _libc.signal(number, ctypes.c_void_p(signal.SIG_DFL))
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def become(command: list[str], environment: dict[str, str]) -> NoReturn:
    _flush()
    _reset_signals()
    os.execve(command[0], command, environment)
