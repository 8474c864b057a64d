"""`make test-wheel`: the package as pip installs it, in a new environment outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cluster import ROOT
from installed import User
from secure_store import SecureStore

WHEEL = os.environ["WHEEL"]
SERVE = "tensorworker.serve()"
STOCK = "tf.distribute.Server(cluster.cluster_spec(), cluster.task_type, cluster.task_id).join()"


def install(folder, requirement):
    """The environment sees this Python's TensorFlow."""
    subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", "--no-index", "--no-cache-dir",
                    requirement], check=True, cwd=folder)
    return folder


def user_of(venv, home):
    return User("python", "tensorworkerctl", home, PATH=f"{venv}/bin:{os.defpath}")


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    return install(tmp_path_factory.mktemp("venv"), WHEEL)


@pytest.fixture
def user(venv, tmp_path_factory):
    with user_of(venv, tmp_path_factory.mktemp("home")) as user:
        yield user


def train(user, ps_line=SERVE):
    """Runs examples/all_roles.py in each role. Returns the losses, and the server's process."""
    script = (ROOT / "examples/all_roles.py").read_text()
    assert script.count(SERVE) == 1
    (user.home / "all_roles.py").write_text(script.replace(SERVE, ps_line))
    shutil.copy(ROOT / "examples/train.py", user.home)
    server = user.start_server("python", "all_roles.py")
    user.start("worker", "python", "all_roles.py")
    assert user.start("chief", "python", "all_roles.py").wait(300) == 0, user.log("chief")
    return [float(loss) for loss in re.findall(r"loss (\S+)", user.log("chief"))], server


@pytest.fixture(scope="module")
def stock_losses(venv, tmp_path_factory):
    with user_of(venv, tmp_path_factory.mktemp("stock")) as user:
        losses, _ = train(user, STOCK)
    assert losses[-1] < losses[0] / 10
    return losses


def assert_trains(user, stock_losses):
    losses, server = train(user)
    assert losses == pytest.approx(stock_losses, rel=0.02, abs=2e-4)
    assert user.ask("status")["pid"] == server.pid
    assert user.ask("stats")["steps_begun"] >= 180
    server.terminate()
    assert server.wait(60) == 0


def test_a_script_trains_as_on_stock(user, stock_losses):
    assert_trains(user, stock_losses)


def test_it_needs_only_glibc_whatever_the_library_path(user, venv):
    user.environment["LD_LIBRARY_PATH"] = "/usr/lib/x86_64-linux-gnu"
    server = user.start_server("tensorworkerd", "--config", "/dev/null")
    mapped = set(re.findall(r"/\S+\.so\S*", Path(f"/proc/{server.pid}/maps").read_text()))
    foreign = {Path(path).name.split(".")[0] for path in mapped if not path.startswith(str(venv))}
    assert "libc" in foreign
    assert foreign <= {"ld-linux-x86-64", "libc", "libm", "libdl", "librt", "libpthread"}


def test_auditwheel_objects_only_to_what_the_wheels_own_libstdcxx_provides(venv):
    """It goes by the names of symbols' versions, wherever their library is."""
    report = subprocess.run([ROOT / "build/wheel/tools/bin/auditwheel", "-v", "show", WHEEL],
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    assert re.search(r'"manylinux_2_28_x86_64": {\s+"libs": {},\s+"blacklist": {}', report)
    too_new = set(re.findall(r"requires (\S+), incompatible with policy manylinux_2_28", report))
    own, = venv.glob("lib/*/site-packages/tensorworker/lib/libstdc++.so.6")
    assert {version.split("_")[0] for version in too_new} - {"CXXABI"} == {"GLIBCXX"}
    assert all(version.encode() in own.read_bytes() for version in too_new)


def test_a_restart_takes_up_an_upgrade(user):
    server = user.serve('tensorworker.serve(server={"memory_limit": "123M"})')
    user.run("pip", "install", "--no-index", "--upgrade", "--force-reinstall", WHEEL)
    assert os.readlink(f"/proc/{server.pid}/exe").endswith("(deleted)")
    user.ask("restart")
    status = user.ask("status")
    assert os.readlink(f"/proc/{status['pid']}/exe").endswith("/tensorworker/bin/tensorworkerd")
    assert status["memory_limit_bytes"] == 123 << 20
    server.terminate()
    assert server.wait(60) == 0


def test_a_checkpoint_reaches_a_bucket_over_tls(user, tmp_path):
    with SecureStore(tmp_path) as store:
        user.environment = {"PATH": user.environment["PATH"], "XDG_RUNTIME_DIR": str(user.home),
                            **store.environment}
        script = (f"tensorworker.serve({{'ps': ['{user.address}']}},"
                  f"storage={{'roots': ['{store.bucket.url}']}})")
        server = user.serve(script)
        store.assert_distrusted_by(user.address)
        server.terminate()
        server.wait(60)

        user.environment["SSL_CERT_FILE"] = str(store.certificate)
        server = user.serve(script)
        store.assert_takes_checkpoint_from(user.address)
        assert "/tensorworker/lib/libcurl.so.4" in Path(f"/proc/{server.pid}/maps").read_text()


def test_a_users_mypy_sees_the_types(user, venv):
    (user.home / "script.py").write_text(
        "import tensorworker\n"
        "def right() -> None: tensorworker.serve({'ps': ['a:1']}, storage={'roots': ['/a']})\n"
        "def wrong() -> None: tensorworker.serve(task_index='0')\n")
    site, = venv.glob("lib/*/site-packages")
    report = subprocess.run(["mypy", "--strict", "script.py"], cwd=user.home, text=True,
                            env={**os.environ, "PYTHONPATH": site}, stdout=subprocess.PIPE).stdout
    assert re.findall(r"(\S+): error", report) == ["script.py:3"]


def test_from_a_git_url(tmp_path_factory, stock_losses):
    """Of the last commit."""
    venv = install(tmp_path_factory.mktemp("venv"), f"git+file://{ROOT}")
    with user_of(venv, tmp_path_factory.mktemp("home")) as user:
        assert_trains(user, stock_losses)
