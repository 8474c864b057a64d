"""Run unmodified TensorFlow programs against stock tasks and against the daemon, and compare.

    tools/tf-python tests/support/run_program.py [PROGRAM...]
    tools/tf-python tests/support/run_program.py --once --tap DIR PROGRAM

A PROGRAM is a file, or the start of a name in tests/programs, where each is also a test. It
defines JOBS (job -> tasks), UNDER_TEST (the jobs that the daemon takes over) and run(cluster),
which returns {name: array}. Floats must agree within its RTOL and ATOL (by default 1e-5 and 1e-6),
everything else exactly. What stock gives is kept in the user's cache until anything that it
depends on changes.

TENSORWORKERD names the daemon. With TENSORWORKERD=stock, this shows whether a program repeats.
"""

import argparse
import functools
import hashlib
import importlib.metadata
import importlib.util
import os
import pickle
import re
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np

from cluster import CACHE, ROOT, SUPPORT, Cluster, ProgramFailed, daemon_under_test, run_to_end

PROGRAMS = sorted(path for path in ROOT.glob("tests/programs/*.py")
                  if not path.name.startswith("test_"))
INFLUENTIAL = re.compile(r"(TF2?|KERAS|XLA|OMP|KMP|MKL|ONEDNN|DNNL|GRPC)_(?!CPP_|PYTHON$)")


def _give_up(reason):
    """TensorFlow would wait for a dead task for ever."""
    print(reason, flush=True)
    os._exit(1)


def _play(path, scratch, daemon, tap):
    sys.path.append(str(Path(path).parent))
    spec = importlib.util.spec_from_file_location("program", path)
    program = sys.modules["program"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(program)
    with Cluster(program.JOBS, program.UNDER_TEST, scratch, daemon or None, tap or None) as cluster:
        cluster.on_crash = _give_up
        results = {name: np.asarray(value) for name, value in program.run(cluster).items()}
        dead = [task for task, process in cluster.processes.items() if process.poll() is not None]
        assert not dead, f"tasks died: {dead}"
        cluster.stop_daemons()
    assert results, "the program returned nothing to compare"
    tolerance = getattr(program, "RTOL", 1e-5), getattr(program, "ATOL", 1e-6)
    Path(scratch, "results").write_bytes(pickle.dumps((results, tolerance)))


def _play_and_exit(*arguments):
    """TensorFlow's exit handlers would wait for the tasks that are gone."""
    try:
        _play(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def run_once(path, daemon=None, tap=None):
    """The pickled results. TensorFlow can be set up only once, so each run is a process."""
    with tempfile.TemporaryDirectory(prefix="tw") as scratch:
        command = [sys.executable, __file__, "--play", path, scratch, daemon or "", tap or ""]
        try:
            run_to_end(command, {"TF_CPP_MIN_LOG_LEVEL": "1", **os.environ})
        except ProgramFailed as error:
            logs = [f"--- {log.name}\n{log.read_text(errors='replace')[-4000:]}"
                    for log in sorted(Path(scratch).glob("*.log"))]
            side = "daemon" if daemon else "stock"
            raise ProgramFailed("\n".join([f"with {side} tasks, {error}", *logs])) from None
        return Path(scratch, "results").read_bytes()


@functools.cache
def _surroundings():
    """What stock's results depend on besides the program. Its kernels differ between processors."""
    packages = sorted(f"{each.name} {each.version}" for each in importlib.metadata.distributions())
    builds = sorted(path.name for path in Path(sys.prefix).glob("conda-meta/*.json"))
    variables = sorted(item for item in os.environ.items() if INFLUENTIAL.match(item[0]))
    processor = re.findall(r"^(?:flags|Features).*", Path("/proc/cpuinfo").read_text(), re.M)[:1]
    modules = [path.read_bytes() for path in sorted(SUPPORT.rglob("*.py"))]
    keras = [path.read_bytes() for path in Path.home().glob(".keras/keras.json")]
    cores = len(os.sched_getaffinity(0))
    return repr((sys.version, packages, builds, variables, processor, cores, modules, keras))


def _with_imports(path):
    """The text of a program, and of the others that it imports."""
    names = re.findall(r"^\s*(?:import|from) (\w+)", text := path.read_text(), re.M)
    others = [path.with_name(f"{name}.py") for name in names]
    return text + "".join(_with_imports(other) for other in others if other.exists())


def stock_results(path, refresh=False):
    key = hashlib.sha256((_surroundings() + _with_imports(path)).encode())
    kept = CACHE / "stock-results" / f"{path.stem}-{key.hexdigest()[:32]}"
    if refresh or not kept.exists():
        kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial = kept.with_suffix(f".{os.getpid()}")
        partial.write_bytes(run_once(path))
        partial.replace(kept)
    return kept.read_bytes()


def _agree(want, got, rtol, atol):
    if want is None or got is None or (want.shape, want.dtype) != (got.shape, got.dtype):
        return False
    if want.dtype.kind in "fc":
        return np.allclose(got, want, rtol, atol, equal_nan=True)
    return np.array_equal(got, want)


def differences(expected, actual):
    (expected, tolerance), (actual, _) = pickle.loads(expected), pickle.loads(actual)
    return [f"{name}: stock gives {expected.get(name)!r:.200}, got {actual.get(name)!r:.200}"
            for name in sorted(expected.keys() | actual.keys())
            if not _agree(expected.get(name), actual.get(name), *tolerance)]


def _problems(path, daemon, args):
    tap = args.tap and f"{args.tap}/{path.stem}"
    if tap:
        os.makedirs(tap, exist_ok=True)
    try:
        actual = run_once(path, daemon, tap)
        return [] if args.once else differences(stock_results(path, args.refresh), actual)
    except ProgramFailed as error:
        return [str(error)]


def main():
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", nargs="*", default=[""], metavar="PROGRAM")
    parser.add_argument("--tap", type=os.path.abspath, metavar="DIR",
                        help="record in DIR the calls that the tasks under test receive")
    parser.add_argument("--once", action="store_true", help="run without comparing")
    parser.add_argument("--refresh", action="store_true", help="run stock again, even if cached")
    args = parser.parse_args()
    paths = []
    for name in args.programs:
        named = [path for path in PROGRAMS if path.name.startswith(name)]
        paths += [Path(name)] if Path(name).is_file() else named or parser.error(
            f"no program is called {name}")
    try:
        daemon = daemon_under_test()
    except RuntimeError as error:
        parser.error(str(error))
    failed = 0
    for path in paths:
        problems = _problems(path, daemon, args)
        failed += bool(problems)
        print("FAIL" if problems else "ok  ", "\n    ".join([path.stem, *problems]), flush=True)
    print(f"{len(paths) - failed} passed, {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that the tasks are stopped too.
    sys.exit(_play_and_exit(*sys.argv[2:]) if sys.argv[1:2] == ["--play"] else main())
