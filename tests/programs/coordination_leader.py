"""Tasks under test host the coordination service: key-value store, barriers, task states and error
propagation."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.ops import collective_ops
from tensorflow.compiler.xla.tsl.protobuf.coordination_config_pb2 import CoordinatedJob

JOBS = {"ps": 1, "worker": 1, "host": 1, "trainer": 2}
UNDER_TEST = ("ps", "host")
TRAINERS = CoordinatedJob(name="trainer", num_tasks=2)


def outcome(action, *args):
    try:
        return action(*args) or "ok"
    except tf.errors.OpError as error:
        return type(error).__name__


def states(*jobs):
    return ["ok" if error is None else type(error).__name__
            for error in context.context().get_task_states(jobs)]


def single_client(cluster):
    """An eager client makes the parameter server the leader of itself and a worker."""
    client, members = context.context(), (("ps", 1), ("worker", 1))
    client.configure_coordination_service("standalone", "/job:ps/replica:0/task:0",
                                          heartbeat_timeout_in_ms=3000)
    tf.config.experimental_connect_to_cluster(
        tf.train.ClusterSpec({job: cluster.spec[job] for job, _ in members}))
    put, get = client.set_config_key_value, client.get_config_key_value
    put("run/epoch", "1")
    put("runner", "stays")
    results = {"get": get("run/epoch"), "odd_slashes": get("/run//epoch/", 5000),
               "put_twice": outcome(put, "run/epoch", "2"), "absent": outcome(get, "absent", 200)}
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(get, "late", 10_000)
        time.sleep(0.3)
        put("late", "arrived")
        results["late"] = waiting.result()
    client.delete_config_key_value("run")
    results["deleted"] = [outcome(get, "run/epoch", 200), get("runner", 5000)]
    results["lonely_barrier"] = outcome(client.wait_at_barrier, "lonely", 300)

    results["healthy"] = states(*members)
    cluster.kill("worker", 0)
    deadline = time.monotonic() + 20
    while states(*members) == ["ok", "ok"] and time.monotonic() < deadline:
        time.sleep(0.1)
    results["worker_killed"] = states(*members)
    assert results["worker_killed"] == ["ok", "UnavailableError"]
    assert results["deleted"] == ["DeadlineExceededError", "stays"]
    return results


def trainer(spec, index):
    """One of two clients that meet at the host's barriers, until the second reports an error."""
    client = context.context()
    client.configure_coordination_service("standalone", "/job:host/replica:0/task:0",
                                          coordinated_jobs=[TRAINERS])
    client.configure_collective_ops(collective_leader="/job:trainer/replica:0/task:0")
    client.enable_collective_ops(tf.train.ServerDef(
        cluster=tf.train.ClusterSpec(spec).as_cluster_def(), job_name="trainer", task_index=index,
        protocol="grpc", default_session_config=client.config))
    client.set_config_key_value(f"greeting/{index}", f"from {index}")
    results = {"barriers": [outcome(client.wait_at_barrier, name, 20_000)
                            for name in ("start", "epoch", "epoch")],
               "greeting": client.get_config_key_value(f"greeting/{1 - index}", 5000),
               "devices": sorted(device.name for device in tf.config.list_logical_devices()),
               "healthy": states(("trainer", 2))}
    client.wait_at_barrier("checked", 20_000)
    if index == 1:
        time.sleep(0.5)
        client.report_error_to_cluster(tf.errors.DATA_LOSS, "bad shard")
    else:
        results["interrupted"] = outcome(
            lambda: collective_ops.all_reduce_v2(tf.ones(1), 2, 1, 1, timeout=20))
        results["after_error"] = states(("trainer", 2))
    return results


def multi_client(cluster, trainers):
    """A session makes its master the leader of the trainers."""
    coordination = {"service_type": "standalone", "coordinated_job_list": [TRAINERS],
                    "heartbeat_timeout_in_ms": 60_000}
    config = tf.compat.v1.ConfigProto(device_filters=["/job:host"],
                                      experimental={"coordination_config": coordination})
    target = f"grpc://{cluster.spec['host'][0]}"
    with tf.Graph().as_default(), tf.compat.v1.Session(target, config=config) as session:
        session.run(tf.no_op())
        first, second = (json.loads(process.communicate(timeout=60)[0]) for process in trainers)
    assert first["barriers"] == second["barriers"] == ["ok"] * 3
    assert first["interrupted"] == "DataLossError"
    return {f"trainer{index}/{name}": value for index, seen in enumerate((first, second))
            for name, value in seen.items()}


def run(cluster):
    spec = json.dumps({job: cluster.spec[job] for job in ("host", "trainer")})
    cluster.start("ps", "worker", "host")
    trainers = [subprocess.Popen([sys.executable, __file__, spec, str(index)],
                                 stdout=subprocess.PIPE)
                for index in range(2)]
    return multi_client(cluster, trainers) | single_client(cluster)


if __name__ == "__main__":
    print(json.dumps(trainer(*map(json.loads, sys.argv[1:]))), flush=True)
    os._exit(0)
