"""Stands between the daemon and MinIO, notes each request, and spoils those that it is told to."""

import contextlib
import dataclasses
import http.client
import re
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from minio import signed

# What the requests of the protocol match.
BEGIN, PART, COMPLETE = r"^POST .*\?uploads", r"^PUT .*partNumber", r"^POST .*\?uploadId"
READ, LIST, ABORT = r"^GET [^?]*$", r"^GET .*list-type", r"^DELETE .*uploadId"


@dataclasses.dataclass
class Rule:
    pattern: str
    action: object
    times: float
    after: int
    hits: int = 0


def error(code, name, message="Try something else.", headers=None):
    """An action. As in S3, the document repeats the request."""
    def act(request):
        request.reply(code, f"  \n<?xml version='1.0'?><Error><Code>{name}</Code><Message>{message}"
                      f"</Message><Request>{request.headers}</Request></Error>".encode(), headers)
    return act


def hang_up(request):
    request.close_connection = True


def lose_reply(request):
    request.forward()
    hang_up(request)


def cut_reply(request):
    code, body, headers = request.forward()
    request.reply(code, body[:len(body) // 2], {**headers, "content-length": len(body)})
    hang_up(request)


def pass_on(request):
    request.reply(*request.forward())


def as_cloud_storage(tokens):
    """An action that takes bearer tokens and Google's headers, and copies no parts."""
    def act(request):
        headers = request.headers
        if headers.get("authorization", "").removeprefix("Bearer ") not in tokens:
            return error(401, "AuthenticationRequired")(request)
        if any(name.startswith("x-amz-") for name in headers) or (
                "partNumber" in request.path and "x-goog-copy-source" in headers):
            return error(400, "InvalidArgument")(request)
        request.headers = signed(request.command, request.path, {
            name.replace("x-goog-", "x-amz-"): value for name, value in headers.items()})
        code, body, headers = request.forward()
        request.reply(code, body, {name.replace("x-amz-", "x-goog-"): value
                                   for name, value in headers.items()})
    return act


class Stall:
    """An action that answers nothing until the block that it guards ends."""

    def __init__(self):
        self.reached, self.is_over = threading.Event(), threading.Event()

    def __call__(self, request):
        self.reached.set()
        self.is_over.wait()
        hang_up(request)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.is_over.set()


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        self.headers = {name.lower(): value for name, value in self.headers.items()}
        self.headers.pop("expect", None)
        size = int(self.headers.get("content-length", 0))
        self.body = self.rfile.read(size)
        (self.server.action_for(self) if len(self.body) == size else hang_up)(self)

    do_GET = do_PUT = do_POST = do_DELETE = serve

    def forward(self):
        with contextlib.closing(http.client.HTTPConnection(self.server.behind)) as connection:
            connection.request(self.command, self.path, self.body, self.headers)
            reply = connection.getresponse()
            return reply.status, reply.read(), {
                name.lower(): value for name, value in reply.getheaders()
                if name.lower() not in ("transfer-encoding", "connection")}

    def reply(self, code, body, headers=None):
        self.send_response_only(code)
        for name, value in {"content-length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def self_signed(folder):
    subprocess.run("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=store -keyout key "
                   "-addext subjectAltName=IP:127.0.0.1 -out certificate".split(),
                   cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "certificate", folder / "key")
    return context


class Proxy(ThreadingHTTPServer):
    """Given a folder as `tls`, it speaks HTTPS and leaves its certificate there."""

    request_queue_size = 64

    def __init__(self, behind, tls=None):
        super().__init__(("127.0.0.1", 0), Request)
        if tls:
            self.socket = self_signed(tls).wrap_socket(self.socket, server_side=True)
        self.behind, self.rules, self.seen, self.lock = behind, [], [], threading.Lock()
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """The daemon hangs up on the requests that it no longer needs."""

    def on(self, pattern, action, times=float("inf"), after=0):
        """The rule that was added last comes first."""
        self.rules.insert(0, Rule(pattern, action, times, after))
        return self.rules[0]

    def action_for(self, request):
        line = f"{request.command} {request.path}"
        with self.lock:
            self.seen.append((line, request.headers))
            for rule in self.rules:
                if re.search(rule.pattern, line) and rule.hits < rule.times:
                    rule.after -= 1
                    if rule.after < 0:
                        rule.hits += 1
                        return rule.action
        return pass_on

    def headers_of(self, pattern):
        return [headers for line, headers in self.seen if re.search(pattern, line)]
