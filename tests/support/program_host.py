"""A daemon with a program cache, and a grpcio client that encodes its messages by hand."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from cluster import Cluster, Daemon

GET = "/tensorflow.tpu.TpuCompilationCacheServiceExternal/GetTpuProgram"
GET_INTERNAL = "/tensorflow.tpu.TpuCompilationCacheService/GetTpuProgram"
PUT = "/tensorworker.v1.ProgramStore/PutProgram"
MAIN, SHARDING, UNSHARDING = 1, 2, 3
OPTIONS = [("grpc.max_send_message_length", -1), ("grpc.max_receive_message_length", -1),
           ("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]


def varint(value: int) -> bytes:
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def fields(message: bytes) -> Iterator[tuple[int, Any]]:
    at = 0

    def number() -> int:
        nonlocal at
        at += 1
        byte = message[at - 1]
        return byte if byte < 128 else byte & 127 | number() << 7

    while at < len(message):
        tag, value = number(), number()
        yield tag >> 3, message[at:at + value] if tag & 7 else value
        at += value if tag & 7 else 0


class Program(NamedTuple):
    code: bytes = b""
    metadata: bytes = b""
    may_modify_variables: bool = False
    is_empty: bool = False

    @staticmethod
    def parse(reply: bytes) -> Program:
        found = dict(fields(reply))
        code, metadata = (dict(fields(found.get(blob, b""))).get(1, b"") for blob in (1, 4))
        return Program(code, metadata, bool(found.get(3)), bool(found.get(5)))


def request(name: str | tuple[int, int], target: int = MAIN) -> bytes:
    """`name` is "KEY:CORE", or a uid and a core."""
    if isinstance(name, str):
        return field(1, name.encode()) + field(3, target)
    return field(2, field(1, name[0]) + field(2, name[1])) + field(3, target)


class Client:
    """Each has a connection of its own."""

    def __init__(self, address: str) -> None:
        self.channel = grpc.insecure_channel(address, OPTIONS)

    def start(self, message: bytes, path: str = GET) -> Any:
        """Gzips a look-up, as TensorFlow does."""
        compression = grpc.Compression.NoCompression if path == PUT else grpc.Compression.Gzip
        return self.channel.unary_unary(path).future(message, timeout=120, compression=compression)

    def get(self, name: str | tuple[int, int], target: int = MAIN) -> Program:
        return Program.parse(self.start(request(name, target)).result())

    def outcome(self, name: str | tuple[int, int], target: int = MAIN) -> str:
        return str(self.start(request(name, target)).code().name)

    def start_put(self, key: str, *codes: bytes, pin: bool = False) -> Any:
        cores = b"".join(field(2, field(1, field(1, code))) for code in codes)
        return self.start(field(1, key.encode()) + cores + field(3, pin), PUT)


class Host(Daemon):
    def __init__(self, daemon: str, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        super().__init__(Cluster({"ps": 1}, ["ps"], folder, daemon))
        self.folder = folder

    def start(self, settings: str = "", others: str = "") -> Host:
        """`settings` go in the program_cache group, and `others` after it."""
        self.restart(f"program_cache = {{ {settings} }};\n{others}")
        self.status = self.ask("status")
        self.client = Client(self.status["program_address"] or self.address)
        return self

    def put_words(self, key: str, *words: str | bytes) -> list[str | Path]:
        """Bytes among the words become files."""
        command: list[str | Path] = ["program", "put", key]
        for word in words:
            path = self.folder / f"input{len(command)}"
            if isinstance(word, bytes):
                path.write_bytes(word)
            command.append(path if isinstance(word, bytes) else word)
        return command

    def put(self, key: str, *words: str | bytes) -> int:
        return int(self.ask(*self.put_words(key, *words))["uid"])
