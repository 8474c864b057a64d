"""`make test-container`: the image of the Containerfile, under podman.

Its first stage is a Debian that debootstrap makes, so that no registry is needed.
"""

import json
import shutil
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tensorflow as tf

from cluster import ROOT, free_address, until, wait_for_port
from installed import User
from secure_store import SecureStore

# crun does not work where both versions of control groups are mounted.
PODMAN = ["podman", "--runtime", "runc"]
# Podman's default limits may be above those that it has been given itself.
LOCKED_DOWN = ["--network=host", "--read-only", "--cap-drop=all", "--ulimit=nofile=1024:4096",
               "--ulimit=nproc=4096:4096", "--security-opt=no-new-privileges"]
DEBIAN, IMAGE = "localhost/tensorworker-test-debian", "localhost/tensorworker-test"
USER = 65532


def podman(*words):
    return subprocess.run([*PODMAN, *words], stdout=subprocess.PIPE, text=True, check=True,
                          timeout=600).stdout


@pytest.fixture(scope="module", autouse=True)
def image(tmp_path_factory):
    if not all(map(shutil.which, ["podman", "runc", "debootstrap"])):
        pytest.exit("run: tools/setup container")
    if not podman("images", "--quiet", DEBIAN):
        folder = tmp_path_factory.mktemp("debian")
        subprocess.run("debootstrap --variant=minbase bookworm root && tar -C root -cf root.tar .",
                       shell=True, cwd=folder, check=True)
        podman("import", folder / "root.tar", DEBIAN)
        shutil.rmtree(folder)
    podman("build", "--network=none", "--layers=false", "--build-arg", f"DEBIAN={DEBIAN}",
           "--tag", IMAGE, ROOT)
    yield
    podman("rmi", IMAGE)


class Container:
    def __init__(self, tf_config, options, command):
        self.name = f"tensorworker-test-{uuid.uuid4().hex}"
        self.address = json.loads(tf_config)["cluster"]["ps"][0]
        self.process = subprocess.Popen([*PODMAN, "run", "--name", self.name, *LOCKED_DOWN,
                                         "--env", f"TF_CONFIG={tf_config}", *options, *command])

    def ask(self, *words):
        return json.loads(podman("exec", self.name, "tensorworkerctl", "--json", *words))

    def terminate(self):
        podman("kill", "--signal=TERM", self.name)

    def exit_status(self):
        return self.process.wait(120)


@pytest.fixture
def run():
    containers, alone = [], json.dumps({"cluster": {"ps": [free_address()]}})

    def run(*options, tf_config=alone, command=(IMAGE,)):
        containers.append(container := Container(tf_config, options, command))
        wait_for_port(container.address, container.process)
        return container
    yield run
    for container in containers:
        podman("rm", "--force", "--time=0", "--ignore", container.name)
        container.process.wait()


def session_on(container):
    return tf.compat.v1.Session(f"grpc://{container.address}", graph=tf.Graph())


def test_it_trains_as_process_1_without_root_or_a_writable_root(run, tmp_path):
    with User(sys.executable, None, tmp_path) as user:
        container = run(tf_config=user.tf_config("ps"))
        user.start("worker", sys.executable, ROOT / "examples/train.py")
        assert user.start("chief", sys.executable, ROOT / "examples/train.py").wait(300) == 0
    losses = [float(line.split()[-1]) for line in user.log("chief").splitlines() if "loss" in line]
    assert losses[-1] < losses[0] / 10

    process = Path("/proc", podman("inspect", "--format={{.State.Pid}}", container.name).strip())
    assert container.ask("status")["pid"] == 1
    assert f"Uid:\t{USER}\t" in (process / "status").read_text()
    with pytest.raises(OSError, match="Read-only"):
        (process / "root/new").touch()


@pytest.mark.parametrize("namespace", ["host", "private"])
@pytest.mark.parametrize("cores, mebibytes", [(1, 500), (2, 1000)])
def test_limits_come_from_the_control_group(run, namespace, cores, mebibytes):
    status = run(f"--cgroupns={namespace}", f"--cpus={cores - 0.5}",
                 f"--memory={mebibytes}m").ask("status")
    assert status["compute_threads"] == cores
    assert status["memory_limit_bytes"] == mebibytes * 4 // 5 << 20


@pytest.mark.parametrize("restarts", [0, 1])
def test_sigterm_drains_and_the_next_container_has_the_model(run, tmp_path, restarts):
    (tmp_path / "conf").write_text('drain = { snapshot = "/snapshot/last"; };')
    (tmp_path / "volume").mkdir()
    shutil.chown(tmp_path / "volume", USER)
    mounts = (f"--volume={tmp_path}/conf:/etc/tensorworker.conf:ro",
              f"--volume={tmp_path}/volume:/snapshot")
    container = run(*mounts)
    session = session_on(container)
    with session.graph.as_default():
        count = tf.Variable(0)
        # Enough work for the signal to find it under way.
        _, total = tf.while_loop(lambda i, _: i < 100, lambda i, x: (i + 1, x @ x),
                                 (0, tf.eye(1000)))
        step = count.assign_add(tf.cast(tf.linalg.trace(total), tf.int32))
        value = count.read_value()
    session.run(count.initializer)
    for _ in range(restarts):
        container.ask("restart")

    with ThreadPoolExecutor() as pool:
        result = pool.submit(session.run, step)
        until(lambda: container.ask("status")["steps_in_flight"] or result.done())
        container.terminate()
        assert not result.done()
        assert result.result() == 1000
    assert container.exit_status() == 0

    run(*mounts)
    with session:
        assert session.run(value) == 1000


def test_a_checkpoint_reaches_a_bucket_over_tls(run, tmp_path):
    with SecureStore(tmp_path) as store:
        (tmp_path / "conf").write_text(f'storage = {{ roots = [ "{store.bucket.url}" ]; }};')
        options = [f"--volume={tmp_path}/conf:/etc/tensorworker.conf:ro",
                   *(f"--env={name}={value}" for name, value in store.environment.items())]
        container = run(*options)
        store.assert_distrusted_by(container.address)
        container.terminate()
        container.exit_status()

        in_place_of_mozillas = f"--volume={store.certificate}:/opt/tensorworker/ssl/cacert.pem:ro"
        store.assert_takes_checkpoint_from(run(*options, in_place_of_mozillas).address)


def test_the_programs_serve_and_restart_on_the_oldest_glibc_of_the_wheel(run, tmp_path):
    sysroot = ROOT / "build/wheel/tools/x86_64-conda-linux-gnu/sysroot"
    assert (sysroot / "lib64/libc-2.28.so").exists()
    shutil.copytree(sysroot / "lib64", tmp_path / "lib64", symlinks=True)
    container = run(f"--volume={ROOT}/build/wheel/root:/programs:ro", "--env=PATH=/programs/bin",
                    command=("--rootfs", tmp_path, "/programs/bin/tensorworkerd"))
    with session_on(container) as session:
        matrix = tf.Variable(2 * tf.eye(300))
        session.run(matrix.initializer)
        container.ask("restart")
        assert session.run(matrix.assign(matrix @ matrix)).trace() == 4 * 300
    memory = container.ask("memory")
    assert 0 < memory["heap_bytes"] < 2 * memory["resident_bytes"]
    container.terminate()
    assert container.exit_status() == 0
