"""The test plays an earlier release, which hands over in format 1 (docs/restart.md).

version-1.image is of a task with one eager context, whose handle 1 is a small tensor and whose
handle 3 is a large one at the start of the shared memory.
"""

import contextlib
import json
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

import wire
from eager_wire import Context
from task import DAEMON

IMAGE = Path(__file__).with_name("version-1.image")
LARGE = np.arange(1 << 17, dtype=np.float32)
CONTEXT_ID = 77

pytestmark = pytest.mark.skipif(not DAEMON, reason="needs the daemon")


class OldRelease(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        (self.socket, theirs), (self.line, self.their_line) = (
            map(self.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
            for _ in range(2))
        self.port = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.relay = self.enter_context(socket.socket(socket.AF_UNIX))
        self.relay.bind("")
        self.relay.listen()
        for listening in (self.port, self.relay):
            listening.setblocking(False)
        (folder / "conf").write_text(f'admin = {{ socket = "{folder}/sock"; }};\n'
                                     'server = { listen = "127.0.0.1:0"; };')
        self.new = subprocess.Popen([DAEMON, "--take-over", str(theirs.fileno()), "--config",
                                     folder / "conf"], pass_fds=[theirs.fileno()])
        self.callback(self.new.kill)
        theirs.close()

    def ask(self, *files, **fields):
        socket.send_fds(self.socket, [json.dumps(fields).encode()], [f.fileno() for f in files])
        return json.loads(self.socket.recv(65536))

    def offer(self, version):
        heritage = [dict(key="tcp 127.0.0.1 0", descriptor=1), dict(key="relay", descriptor=2)]
        return self.ask(self.their_line, self.port, self.relay, type="offer", format=version,
                        line=0, heritage=heritage)


def test_it_takes_over_in_format_1(tmp_path):
    with (OldRelease(tmp_path) as old, IMAGE.open("rb") as image,
          (tmp_path / "memory").open("w+b", buffering=0) as memory):
        memory.write(LARGE.tobytes())
        assert old.offer(1).items() >= dict(type="ready", pid=old.new.pid).items()
        assert old.ask(image, memory, type="state", paused=False, restarts=0, image=0,
                       memory=1) == dict(type="loaded")
        assert old.ask(type="go") == dict(type="serving")

        for target in (f"127.0.0.1:{old.port.getsockname()[1]}",
                       f"unix-abstract:{old.relay.getsockname()[1:].decode()}"):
            context = Context.__new__(Context)
            context.worker, context.id = wire.Worker(target), CONTEXT_ID
            assert (context.value(1), context.value(3)) == ([7], LARGE.tolist())
        assert json.loads(old.line.recv(65536))["type"] == "notify"
        old.line.send(b'{"type": "signal", "number": 15}')
        assert old.new.wait(120) == 0


def test_it_refuses_a_format_that_it_does_not_know(tmp_path):
    with OldRelease(tmp_path) as old:
        answer = old.offer(1000)
        assert answer["type"] == "failed" and "format 1000" in answer["message"]
