"""A real MinIO on loopback, and a client for it that shares no code with the daemon."""

from __future__ import annotations

import hashlib
import hmac
import http.client
import itertools
import os
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlsplit
from xml.etree import ElementTree

from cluster import ROOT, free_address, until, wait_for_port

KEY_ID, SECRET = "tensorworker", "the/secret+of=the-tests"


def is_available() -> bool:
    return subprocess.run([ROOT / "tools/minio", "--version"],
                          stdout=subprocess.DEVNULL).returncode != 127


def signed(method: str, target: str, headers: Mapping[str, str], service: str = "s3",
           payload: str = "UNSIGNED-PAYLOAD") -> dict[str, str]:
    """`headers`, which are in lower case and have the host, with a signature of the root user."""
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    scope = f"{now[:8]}/us-east-1/{service}/aws4_request"
    headers = {**headers, "x-amz-date": now, "x-amz-content-sha256": payload}
    names = sorted(name for name in headers if name == "host" or name.startswith("x-amz-"))
    url = urlsplit(target)
    query = "&".join(f"{name}={quote(value, safe='')}"
                     for name, value in sorted(parse_qsl(url.query, keep_blank_values=True)))
    request = "\n".join([method, url.path, query, *(f"{name}:{headers[name]}" for name in names),
                         "", ";".join(names), payload])
    statement = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
    key = f"AWS4{SECRET}".encode()
    for piece in [*scope.split("/"), statement]:
        key = hmac.digest(key, piece.encode(), "sha256")
    return {**headers, "authorization": f"AWS4-HMAC-SHA256 Credential={KEY_ID}/{scope}, "
            f"SignedHeaders={';'.join(names)}, Signature={key.hex()}"}


def texts(document: bytes, path: str) -> list[str]:
    path = "/".join("{*}" + name for name in path.split("/"))
    return [each.text or "" for each in ElementTree.fromstring(document).findall(f".//{path}")]


class Client:
    def __init__(self, address: str) -> None:
        self.address = address

    def send(self, method: str, target: str, body: bytes | memoryview = b"",
             headers: Mapping[str, str] | None = None) -> tuple[int, bytes, str]:
        """The code, the body and the ETag of the reply."""
        connection = http.client.HTTPConnection(self.address, timeout=300)
        try:
            connection.request(method, target, body,
                               headers or signed(method, target, {"host": self.address}))
            reply = connection.getresponse()
            return reply.status, reply.read(), reply.getheader("etag", "")
        finally:
            connection.close()

    def must(self, method: str, target: str, body: bytes = b"") -> bytes:
        code, reply, _ = self.send(method, target, body)
        assert code // 100 == 2, reply
        return reply


class Minio(Client):
    def __init__(self, folder: Path) -> None:
        super().__init__(free_address())
        self._numbers = itertools.count()
        (folder / "data").mkdir()
        with open(folder / "log", "wb") as log:
            self.process = subprocess.Popen(
                [ROOT / "tools/minio", "server", "--quiet", "--address", self.address,
                 "--certs-dir", folder / "certificates", folder / "data"], stdout=log, stderr=log,
                env={**os.environ, "MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET,
                     "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"})
        wait_for_port(self.address, self.process)
        until(lambda: self.send("GET", "/")[0] == 200)

    def __enter__(self) -> Minio:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def environment(self) -> dict[str, str]:
        return {"AWS_ENDPOINT_URL": f"http://{self.address}", "AWS_ACCESS_KEY_ID": KEY_ID,
                "AWS_SECRET_ACCESS_KEY": SECRET, "no_proxy": "127.0.0.1"}

    def new_bucket(self) -> Bucket:
        name = f"models-{next(self._numbers)}"
        self.must("PUT", f"/{name}")
        return Bucket(self, name)

    def temporary_key(self) -> dict[str, str]:
        form = b"Action=AssumeRole&Version=2011-06-15"
        headers = {"host": self.address, "content-type": "application/x-www-form-urlencoded"}
        _, reply, _ = self.send("POST", "/", form, signed("POST", "/", headers, "sts",
                                                          hashlib.sha256(form).hexdigest()))
        return {name: texts(reply, name)[0]
                for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")}


class Bucket:
    def __init__(self, server: Client, name: str) -> None:
        self.server, self.name, self.url = server, name, f"s3://{name}"

    def put(self, key: str, contents: bytes) -> None:
        self.server.must("PUT", f"/{self.name}/{quote(key)}", contents)

    def get(self, key: str) -> bytes:
        return self.server.must("GET", f"/{self.name}/{quote(key)}")

    def delete(self, key: str) -> None:
        self.server.must("DELETE", f"/{self.name}/{quote(key)}")

    def keys(self) -> list[str]:
        """The first thousand."""
        return texts(self.server.must("GET", f"/{self.name}?list-type=2"), "Contents/Key")

    def has_upload(self, key: str) -> bool:
        """MinIO lists unfinished uploads by their whole key."""
        return bool(texts(self.server.must("GET", f"/{self.name}?prefix={quote(key)}&uploads="),
                          "Upload/Key"))

    def download(self, url: str, folder: Path) -> str:
        """Copies a checkpoint to where stock TensorFlow can read it, and returns that prefix."""
        prefix = url.split("/", 3)[3]
        for key in self.keys():
            if key.startswith(prefix + "."):
                (folder / Path(key).name).write_bytes(self.get(key))
        return str(folder / Path(prefix).name)
