"""Collectives among three tasks led by a stock one, from a Session and from eager functions."""

import itertools

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import collective_ops

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)
LEADER = "/job:worker/replica:0/task:0"
DEVICES = [f"/job:{job}/replica:0/task:{index}/device:CPU:0"
           for job, count in JOBS.items() for index in range(count)]
INSTANCES = itertools.count(1)


def everywhere(operation, x, group, tokens=None, **options):
    """One instance of a collective: each device's output for its row of `x`."""
    instance, outputs = next(INSTANCES), []
    for rank, (device, row) in enumerate(zip(DEVICES, tf.unstack(x))):
        ordering = {"ordering_token": tokens[rank].handle} if tokens else {}
        with tf.device(device):
            outputs.append(operation(row, 3, group, instance, timeout=30, **ordering, **options))
    return outputs


def broadcast(value, source, group):
    instance, outputs = next(INSTANCES), []
    for rank, device in enumerate(DEVICES):
        with tf.device(device):
            if rank == source:
                output = collective_ops.broadcast_send_v2(value, 3, group, instance, timeout=30)
            else:
                output = collective_ops.broadcast_recv_v2(value.shape, value.dtype, 3, group,
                                                          instance, timeout=30)
        outputs.append(output)
    return outputs


def collectives(x, group, tokens=None):
    return {"add": everywhere(collective_ops.all_reduce_v2, x, group, tokens),
            "mean": everywhere(collective_ops.all_reduce_v2, x, group, tokens, final_op="Div"),
            "max": everywhere(collective_ops.all_reduce_v2, x, group, tokens, merge_op="Max"),
            "gather": everywhere(collective_ops.all_gather_v2, x, group, tokens),
            "all_to_all": everywhere(collective_ops.all_to_all_v2, x[:, :3], group, tokens),
            "from_ps": broadcast(x[1], 1, group), "from_worker": broadcast(x[2], 2, group)}


def checked(prefix, x, outputs):
    """Compare with numpy, and keep a sample of each output."""
    mean = x.mean(axis=0) if x.dtype.kind == "f" else x.sum(axis=0) // 3
    expected = {"add": x.sum(axis=0), "mean": mean, "max": x.max(axis=0),
                "gather": np.concatenate(x), "from_ps": x[1], "from_worker": x[2]}
    expected = {name: np.stack([value] * 3) for name, value in expected.items()}
    expected["all_to_all"] = x[:, :3].swapaxes(0, 1)
    for name, value in outputs.items():
        assert np.allclose(value, expected[name], atol=1e-5), (prefix, name)
    return {f"{prefix}/{name}": np.stack(value)[:, ::1 + len(value[0]) // 64]
            for name, value in outputs.items()}


def run(cluster):
    config = tf.compat.v1.ConfigProto(experimental={"collective_group_leader": LEADER})
    cluster.start("ps", "worker", server_config=config.SerializeToString(),
                  settings=f'collectives = {{ leader = "{LEADER}"; }};')
    random, results = np.random.default_rng(0), {}
    inputs = {"small": random.normal(size=(3, 7, 2)).astype(np.float32),
              "int64": random.integers(100, size=(3, 4)),
              "4MiB": random.normal(size=(3, 1 << 20)).astype(np.float32)}

    target = f"grpc://{cluster.spec['ps'][0]}"
    with tf.Graph().as_default(), tf.compat.v1.Session(target, config=config) as session:
        for key, (name, x) in enumerate(inputs.items(), 1):
            with tf.device(LEADER):
                fed = tf.compat.v1.placeholder(x.dtype, x.shape)
                outputs = collectives(fed, group=1)
            options = tf.compat.v1.RunOptions(experimental={"collective_graph_key": key})
            for scale in (1,) if name == "4MiB" else (1, 2):
                fetched = session.run(outputs, {fed: scale * x}, options)
                results |= checked(f"session/{name}/{scale}", scale * x, fetched)
        with tf.device(LEADER):
            means = everywhere(collective_ops.all_reduce, tf.constant([1, 2, 6], tf.float64), 1,
                               merge_op="Add", final_op="Div")
        results["v1_mean"] = session.run(means)
        assert results["v1_mean"] == [3, 3, 3]

    tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec(cluster.spec))
    function, tokens = tf.function(collectives), []
    for device in DEVICES:  # Without a token each, the members would run one after another.
        with tf.device(device):
            tokens.append(tf.Variable(0.0))
    for name, x in inputs.items():
        outputs = tf.nest.map_structure(np.asarray, function(tf.constant(x), 2, tokens))
        results |= checked(f"eager/{name}", x, outputs)
    return results
