"""The program cache, through tensorworkerctl and a gRPC client."""

import contextlib
import json
import os
import random
import shutil
import struct
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

import cluster
import http2
from program_host import (GET, GET_INTERNAL, MAIN, SHARDING, UNSHARDING, Client, Host, Program,
                          field, fields, request)

DAEMON = cluster.daemon_under_test()
pytestmark = pytest.mark.skipif(not DAEMON, reason="stock TensorFlow has no program cache")

VERSION_1 = Path(__file__).with_name("version-1.program")
EMPTY = Program(is_empty=True)
KIB, MIB = 1 << 10, 1 << 20


def noise(seed, size):
    return random.Random(seed).randbytes(size)


@pytest.fixture
def new_host(tmp_path):
    """Those still running at the end must stop cleanly, which under ASan means without a leak."""
    hosts = []

    def new_host():
        hosts.append(Host(DAEMON, tmp_path / str(len(hosts))))
        return hosts[-1]
    yield new_host
    with contextlib.ExitStack() as stack:
        for host in hosts:
            stack.callback(host.cluster.stop_daemons)


@pytest.fixture
def start(new_host):
    return lambda *settings: new_host().start(*settings)


class SlowUpstream:
    """Stands for a TensorFlow host, which answers when it is released."""

    def __init__(self):
        self.reply, self.requests = field(1, field(1, b"code")), []
        self.asked, self.released, self.ended = (threading.Event() for _ in range(3))
        self.server = grpc.server(ThreadPoolExecutor(8))
        _, service, method = GET.split("/")
        self.server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(
            service, {method: grpc.unary_unary_rpc_method_handler(self.answer)})])
        self.setting = f'upstream = "127.0.0.1:{self.server.add_insecure_port("127.0.0.1:0")}";'
        self.server.start()

    def answer(self, message, context):
        self.requests.append(message)
        context.add_callback(self.ended.set)
        self.asked.set()
        self.released.wait()
        return self.reply


@pytest.fixture
def slow():
    upstream = SlowUpstream()
    yield upstream
    upstream.released.set()
    upstream.server.stop(0).wait()


def until(host, command, **expected):
    host.until(command, lambda answer: expected.items() <= answer.items())


def refusal(host, *words):
    done = host.ctl(*words)
    assert done.returncode == 1, done
    return done.stderr


def keys(host):
    return [row["key"] for row in host.ask("program", "list")["programs"]]


def crc32c(data):
    crc = 0xffffffff
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82f63b78 if crc & 1 else 0)
    return crc ^ 0xffffffff


def sealed(body, version=1):
    """A file as docs/program-cache.md describes it."""
    data = b"TWPROGRM" + struct.pack("<I", version) + body
    return data + struct.pack("<I", crc32c(data))


def test_look_ups(start):
    host = start()
    large = noise(1, 5 * MIB)
    uid = host.put("a:b", large, b"", "--sharding", b"split", "--metadata", b"about",
                   "--unsharding", b"join", "--unsharding", b"join1", "--may-modify-variables")
    expected = {(0, MAIN): Program(large, b"about", True), (1, MAIN): Program(b"", b"", True),
                (0, SHARDING): Program(b"split"), (1, SHARDING): EMPTY,
                (0, UNSHARDING): Program(b"join"), (1, UNSHARDING): Program(b"join1")}
    for (core, target), program in expected.items():
        assert host.client.get(f"a:b:{core}", target) == program
        assert host.client.get((uid, core), target) == program
    assert host.client.start(request("a:b:1", SHARDING), GET_INTERNAL).result() == b"\x28\x01"

    for name in ["a:b:2", "a:b", "a:b:", "a:b:00", "a:b:-1", "a:b:4294967296", "a:0", ":0", "",
                 "k" * 5000 + ":0", (uid, 2), (uid, -1), (uid ^ 1, 0), (0, 0)]:
        assert host.client.outcome(name) == "NOT_FOUND", name
    for target in [0, 4, -1]:
        assert host.client.outcome("a:b:0", target) == "INVALID_ARGUMENT"
        assert host.client.outcome("other:0", target) == "NOT_FOUND"
    assert host.client.start(field(3, MAIN)).code().name == "INTERNAL"
    assert host.client.start(b"\x0a\x7f").code().name == "INVALID_ARGUMENT"


def test_a_key_keeps_its_bytes(start):
    host = start()
    uid = host.put("k", b"one")
    assert host.put("k", b"one") == uid
    for words in [[b"two"], [b"one", b"one"], [b"one", "--sharding", b""],
                  [b"one", "--metadata", b"m"], [b"one", "--may-modify-variables"]]:
        assert "other bytes" in refusal(host, *host.put_words("k", *words))
    assert host.client.get("k:0") == Program(b"one")
    assert host.ask("program", "evict", "k")["entries"] == 1
    assert host.client.outcome((uid, 0)) == "NOT_FOUND"
    assert "no program" in refusal(host, "program", "evict", "k")
    assert host.put("k", b"two") != uid


def test_get_and_bad_commands(start, tmp_path):
    host, output = start(), tmp_path / "output"
    host.put("k", b"main", "--metadata", b"m", "--sharding", b"split")
    for options, expected in [([], b"main"), (["--sharding"], b"split"), (["--metadata"], b"m")]:
        host.ask("program", "get", *options, "k:0", output)
        assert output.read_bytes() == expected
    assert "no unsharding" in refusal(host, "program", "get", "--unsharding", "k:0", output)
    assert "no program" in refusal(host, "program", "get", "j:0", output)
    assert output.read_bytes() == b"m"

    os.mkfifo(tmp_path / "fifo")
    assert "not a regular file" in refusal(host, "program", "put", "j", tmp_path / "fifo")
    assert "2 cores" in refusal(host, *host.put_words("j", b"", *["--sharding", b""] * 2))
    assert "1025" in refusal(host, *host.put_words("j" * 1025, b""))
    for words in [[], ["put", "j"], ["put", "j", output, "--sharding"], ["list", "x"],
                  ["put", "j", *[output] * 65]]:
        assert host.ctl("program", *words).returncode == 2, words
    assert keys(host) == ["k"]


def test_the_least_recently_used_go_and_the_pinned_stay(start, tmp_path):
    folder = tmp_path / "cache"
    host = start(f'max_size = "350K"; directory = "{folder}";')
    host.put("pinned", noise(0, 100 * KIB), "--pin")
    host.put("used", noise(1, 100 * KIB))
    host.put("unused", noise(2, 100 * KIB))
    host.client.get("used:0")
    host.put("new", noise(3, 100 * KIB))
    assert keys(host) == ["pinned", "used", "new"] and len(os.listdir(folder)) == 3
    assert host.client.outcome("unused:0") == "NOT_FOUND"
    stats = host.ask("stats")["program_cache"]
    assert 300 * KIB < stats.pop("bytes") < 301 * KIB
    assert stats == dict(entries=3, hits=1, misses=1, evictions=1)
    assert 'cache_evictions_total{cache="program_cache"} 1\n' in host.ask("metrics")["text"]
    assert "are pinned" in refusal(host, *host.put_words("large", bytes(300 * KIB)))

    host.reconfigure("350K", "1K")
    assert keys(host) == ["pinned"] and len(os.listdir(folder)) == 1


def test_what_cannot_fit_is_refused_with_both_sizes(start, tmp_path):
    host, sparse = start('max_size = "1M";'), tmp_path / "sparse"
    sparse.touch()
    for size, words in [(1 << 30, ["1073741840", "1048576"]), (1 << 40, ["1099511627776", "2147"])]:
        os.truncate(sparse, size)
        message = refusal(host, "program", "put", "k", sparse)
        assert all(word in message for word in words), message
    assert host.ask("status")["memory_peak_bytes"] < MIB

    host.start("", 'server = { memory_limit = "16M"; };')
    assert "server.memory_limit" in refusal(host, *host.put_words("k", bytes(20 * MIB)))


def test_other_hosts_put_only_if_allowed(start):
    host = start()
    assert host.client.start_put("k", b"code").code().name == "PERMISSION_DENIED"
    host.start('accept_puts = true; max_size = "1M";')
    uid = dict(fields(host.client.start_put("k", b"zero", b"one", pin=True).result()))[1]
    assert host.client.get((uid, 1)) == Program(b"one")
    assert host.ask("program", "list")["programs"][0]["pinned"]
    for key, codes, code in [("k", [b"other"], "ALREADY_EXISTS"), ("", [b""], "INVALID_ARGUMENT"),
                             ("j", [], "INVALID_ARGUMENT"), ("\0", [b""], "INVALID_ARGUMENT"),
                             ("j", [bytes(2 * MIB)], "RESOURCE_EXHAUSTED")]:
        assert host.client.start_put(key, *codes).code().name == code


def test_entries_survive_a_kill(start, tmp_path):
    folder, key, code = tmp_path / "made/on/demand", "../../escape", noise(1, 9 * MIB)
    settings = f'directory = "{folder}";'
    host = start(settings)
    uid = host.put(key, code, b"second")
    host.put("pinned later", b"x")
    host.put("pinned later", b"x", "--pin")
    host.put("evicted", b"y")
    host.ask("program", "evict", "evicted")
    before = host.ask("program", "list")
    (folder / "tempstate-0123456789abcdef").write_bytes(b"half a file")
    host.start(settings)
    assert sorted(map(str, host.ask("program", "list")["programs"])) == sorted(
        map(str, before["programs"]))
    assert host.client.get(f"{key}:0").code == code and host.client.get((uid, 1)).code == b"second"
    files = [path for path in (tmp_path / "made").rglob("*") if path.is_file()]
    assert [(path.parent, path.suffix) for path in files] == [(folder, ".program")] * 2

    shutil.rmtree(folder)
    folder.touch()
    assert "cannot create" in refusal(host, *host.put_words("unsaved", b"z"))
    assert host.client.outcome("unsaved:0") == "NOT_FOUND"


def test_a_folder_has_one_daemon(start, new_host, tmp_path):
    settings = f'directory = "{tmp_path}/cache";'
    start(settings)
    second = new_host()
    with pytest.raises((AssertionError, RuntimeError), match="another daemon is using"):
        second.start(settings)
    second.cluster.kill("ps", 0)


def test_version_1_opens_and_damaged_files_are_set_aside(start, tmp_path):
    good, folder = VERSION_1.read_bytes(), tmp_path / "cache"
    assert sealed(good[12:-4]) == good
    whole, reply = field(1, b"k") + field(2, 7) + field(4, 1), field(7, b"\x28\x01")
    damaged = [good[:size] for size in range(len(good))]
    damaged += [good[:at] + bytes([good[at] ^ 4]) + good[at + 1:] for at in range(len(good))]
    damaged += map(sealed, [b"", whole, whole + reply * 4, whole + field(7, b"\x0a\x09") * 3,
                            whole + field(1, b"\xff") + reply * 3, whole + b"\x3a\x7f"])
    later = sealed(b"\xff whatever version 2 is", version=2)
    folder.mkdir()
    for number, data in enumerate([later, good, *damaged]):
        (folder / f"{number:016x}.program").write_bytes(data)
    os.mkfifo(folder / f"{1 << 60:016x}.program")

    host = start(f'directory = "{folder}";')
    (row,) = host.ask("program", "list")["programs"]
    assert (row["key"], row["uid"], row["pinned"]) == ("first:release", "8214374659226783378", True)
    assert host.client.get("first:release:0") == Program(b"main0", b"meta", True)
    assert host.client.get("first:release:0", SHARDING) == Program(b"shard")
    assert host.client.get("first:release:1") == Program(b"main1", b"", True)
    assert host.ask("stats")["program_damaged_files"] == len(damaged)
    assert sorted(path.read_bytes() for path in folder.glob("*.damaged")) == sorted(damaged)
    assert (folder / f"{0:016x}.program").read_bytes() == later
    assert "set aside" in host.log() and "version 2" in host.log()


def test_a_chain_of_upstreams_keeps_what_passes(start, tmp_path):
    origin, code = start(), noise(1, 6 * MIB)
    uid = origin.put("k", b"zero", code, "--metadata", b"about")
    rack = start(f'upstream = "{origin.address}"; listen = "127.0.0.1:0";')
    settings = f'upstream = "{rack.status["program_address"]}"; directory = "{tmp_path}/leaf";'
    leaf = start(settings)

    def check():
        assert leaf.client.get("k:1") == Program(code)
        assert leaf.client.get((uid, 0)) == Program(b"zero", b"about")
        assert leaf.client.get("k:1", SHARDING) == EMPTY
    check()
    assert leaf.client.outcome("k:2") == leaf.client.outcome("j:0") == "NOT_FOUND"
    assert leaf.client.outcome("k:0", 9) == "INVALID_ARGUMENT"
    assert "other bytes" in refusal(leaf, *leaf.put_words("k", b"zero", b"not the code"))
    origin.stop()
    assert rack.client.get("k:1") == Program(code)
    missing = rack.client.start(request("j:0"))
    assert missing.code().name == "UNAVAILABLE" and origin.address in missing.details()
    rack.stop()
    leaf.start(settings)
    check()
    assert leaf.ask("program", "evict", "k")["entries"] == 2
    assert leaf.ask("program", "evict", str(uid))["entries"] == 1


def test_a_crowd_causes_one_transfer(start, slow):
    host = start(slow.setting)
    slow.reply += field(2, b"\x0a\x00") + field(99, b"a later field")
    quitter = host.client.start(request("k:0"))
    assert slow.asked.wait(120)
    calls = [host.client.start(request("k:0")) for _ in range(32)]
    until(host, "stats", program_calls_in_flight=33)
    quitter.cancel()
    until(host, "stats", program_calls_in_flight=32)
    slow.released.set()
    assert [call.result() for call in calls] == [slow.reply] * 32
    assert host.client.get("k:0").code == b"code"
    (asked,) = slow.requests
    assert asked.startswith(request("k:0"))


def test_the_last_to_leave_ends_the_transfer(start, slow):
    host = start(slow.setting)
    call = host.client.start(request("k:0"))
    assert slow.asked.wait(120)
    call.cancel()
    assert slow.ended.wait(60)
    slow.released.set()
    assert host.client.get("k:0").code == b"code"


def test_what_an_upstream_must_not_leave_behind(start, slow):
    host = start(slow.setting + 'max_size = "1K";')
    slow.released.set()
    slow.reply = b"\x0a\x7fcut short"
    assert host.client.outcome("k:0") == "DATA_LOSS"
    slow.reply = field(1, field(1, bytes(2000)))
    assert host.client.get("k:0").code == bytes(2000)
    assert keys(host) == [] and "2006 bytes does not fit" in host.log()
    assert host.ask("stats")["program_upstream_errors"] == 1


def test_a_circle_of_upstreams_is_a_miss(new_host):
    alone, first, second = new_host(), new_host(), new_host()
    for host, upstream in [(alone, alone), (first, second), (second, first)]:
        host.start(f'upstream = "{upstream.address}";')
    assert alone.client.outcome("k:0") == first.client.outcome("k:0") == "NOT_FOUND"


def test_its_own_port(start):
    settings = 'listen = "127.0.0.1:0"; serving_threads = 3;'
    host = start(settings, "server = { serving_threads = 1; };")
    host.put("k", b"code")
    assert host.client.get("k:0") == Client(host.address).get("k:0") == Program(b"code")
    other = host.client.start(b"", "/tensorflow.WorkerService/GetStatus")
    assert other.code().name == "UNIMPLEMENTED"
    until(host, "stats", program_calls_in_flight=0)
    (method,) = (row for row in host.ask("stats")["methods"] if "External" in row["service"])
    assert (method["calls"], method["posted"]) == (2, 50 * (1 + 3))
    host.start(settings, 'server = { allow = [ "192.0.2.0/24" ]; };')
    assert host.client.outcome("k:0") == "PERMISSION_DENIED"


def test_a_drain_waits_for_fetches(start, slow):
    host = start(slow.setting)
    call = host.client.start(request("k:0"))
    assert slow.asked.wait(120)
    with subprocess.Popen(host.command("--json", "drain"), stdout=subprocess.PIPE) as drain:
        until(host, "status", state="draining")
        assert host.client.outcome("j:0") == "UNAVAILABLE"
        slow.released.set()
        assert json.load(drain.stdout)["finished_in_time"]
    assert call.result() == slow.reply
    host.ask("resume")
    assert host.client.get("j:0").code == b"code"


def test_a_drain_cuts_a_fetch_that_is_late(start, slow):
    host = start(slow.setting, 'drain = { timeout = "50ms"; };')
    call = host.client.start(request("k:0"))
    assert slow.asked.wait(120)
    assert not json.loads(host.ctl("--json", "drain").stdout)["finished_in_time"]
    assert call.code().name == "UNAVAILABLE"
    host.ask("resume")
    slow.released.set()
    assert host.client.get("k:0").code == b"code"


def ask_and_never_read(address, message):
    """A bare HTTP/2 request, whose reply stops at the first flow-control window."""
    connection = http2.connect(address)
    http2.call(connection, GET, message)
    return connection


def test_a_reply_on_its_way_holds_its_entry_and_a_drain(start):
    host = start('listen = "127.0.0.1:0";', 'drain = { timeout = "50ms"; };')
    host.put("k", bytes(8 * MIB))
    with ask_and_never_read(host.status["program_address"], request("k:0")):
        until(host, "stats", program_calls_in_flight=1)
        host.ask("program", "evict", "k")
        assert host.ask("status")["memory_used_bytes"] > 8 * MIB
        assert not json.loads(host.ctl("--json", "drain").stdout)["finished_in_time"]
        assert host.cluster.kill("ps", 0, signal.SIGTERM) == 1
        assert "Sanitizer" not in host.log()


def test_eviction_races_64_readers(start):
    host = start('max_size = "700K"; accept_puts = true;')
    codes = {f"k{number}": noise(number, 200 * KIB + number) for number in range(6)}
    enough = threading.Event()

    def churn():
        while not enough.is_set():
            for key, code in codes.items():
                host.client.start_put(key, code).result()

    def read(seed):
        client, choose, hits = Client(host.address), random.Random(seed).choice, 0
        while hits < 12 and not writer.done():
            key = choose(list(codes))
            call = client.start(request(f"{key}:0"))
            if call.code().name != "NOT_FOUND":
                assert Program.parse(call.result()).code == codes[key]
                hits += 1
        return hits

    with ThreadPoolExecutor(65) as threads:
        writer = threads.submit(churn)
        try:
            hits = sum(threads.map(read, range(64)))
        finally:
            enough.set()
        writer.result()
    stats = host.ask("stats")["program_cache"]
    assert stats["hits"] == hits == 64 * 12 and stats["evictions"] >= 3


def test_an_xla_executable_passes_between_processes(start, tmp_path):
    """The worked example of docs/program-cache.md."""
    def run(folder):
        script = cluster.ROOT / "examples/xla_function.py"
        logging = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "device_executable_persistor=2"}
        output = cluster.run_to_end([sys.executable, script, folder], {**os.environ, **logging})
        assert f"result {sum((3 * n + 1) ** 2 for n in range(16))}.0" in output
        return [word for word in ("saving", "loaded") if f"{word} cache entry" in output]

    host, first, second = start(), tmp_path / "first", tmp_path / "second"
    assert run(first) == ["saving"]
    (executable,) = first.iterdir()
    host.ask("program", "put", executable.name, executable)
    second.mkdir()
    host.ask("program", "get", f"{executable.name}:0", second / executable.name)
    assert run(second) == ["loaded"]
