"""HTTP/2 by hand, for clients that behave as no gRPC library can be made to."""

import socket
import struct
from collections.abc import Iterator, Mapping

DATA, HEADERS, SETTINGS, PING = 0, 1, 4, 6
END_STREAM, ACK, END_HEADERS = 1, 1, 4


def frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return struct.pack(">IBBI", len(payload), kind, flags, stream)[1:] + payload


def connect(address: str) -> socket.socket:
    host, port = address.rsplit(":", 1)
    connection = socket.create_connection((host, int(port)))
    connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0, b""))
    return connection


def call(connection: socket.socket, path: str, message: bytes,
         headers: Mapping[str, str] | None = None) -> None:
    """Sends the connection's first request."""
    headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "test",
               "content-type": "application/grpc", "te": "trailers", **(headers or {})}
    block = b"".join(bytes([0, len(name), *name.encode(), len(value), *value.encode()])
                     for name, value in headers.items())
    connection.sendall(frame(HEADERS, END_HEADERS, 1, block) +
                       frame(DATA, END_STREAM, 1, struct.pack(">xI", len(message)) + message))


def frames(connection: socket.socket) -> Iterator[tuple[int, bytes]]:
    """The kind and the payload of each, until the other end has closed."""
    while head := connection.recv(9, socket.MSG_WAITALL):
        size = int.from_bytes(head[:3], "big")
        yield head[3], connection.recv(size, socket.MSG_WAITALL) if size else b""
