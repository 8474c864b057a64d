"""SIGTERM ends a run as Ctrl-C does, so that the servers and clients it started end with it."""

import signal

signal.signal(signal.SIGTERM, signal.default_int_handler)
