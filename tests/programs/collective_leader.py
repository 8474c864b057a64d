"""The task under test leads: it forms groups, resolves instances and hands out step ids."""

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import collective_ops

JOBS = {"worker": 2, "ps": 1}
UNDER_TEST = ("ps",)
LEADER = "/job:ps/replica:0/task:0"
PS = f"{LEADER}/device:CPU:0"
WORKER0, WORKER1 = (f"/job:worker/replica:0/task:{index}/device:CPU:0" for index in range(2))


def on(device, function, *args, **kwargs):
    with tf.device(device):
        return function(*args, **kwargs)


def exchange(x, devices, group, instance, tokens=None):
    """The sum, the gathered rows and the last member's row, as each member sees them."""
    size, outputs = len(devices), []
    for rank, (device, row) in enumerate(zip(devices, tf.unstack(x))):
        ordered = dict(timeout=30, ordering_token=tokens[device].handle if tokens else None)
        with tf.device(device):
            total = collective_ops.all_reduce_v2(row, size, group, instance, **ordered)
            rows = collective_ops.all_gather_v2(row, size, group, instance + 1, **ordered)
            if rank == size - 1:
                last = collective_ops.broadcast_send_v2(row, size, group, instance + 2, timeout=30)
            else:
                last = collective_ops.broadcast_recv_v2(row.shape, x.dtype, size, group,
                                                        instance + 2, timeout=30)
            outputs.append(tf.concat([total, rows, last], 0))
    return outputs


def checked(x, outputs):
    x = x[:len(outputs)]
    for output in outputs:
        assert np.allclose(output, np.concatenate([x.sum(axis=0), *x, x[-1]]), atol=1e-5)
    return np.stack(outputs)[:, ::1 + x.shape[1] // 16]


def run(cluster):
    config = tf.compat.v1.ConfigProto(experimental={"collective_group_leader": LEADER})
    cluster.start("ps", "worker", server_config=config.SerializeToString(),
                  settings=f'collectives = {{ leader = "{LEADER}"; }};')
    random, results = np.random.default_rng(0), {}
    small, large = (random.normal(size=(3, size)).astype(np.float32) for size in (5, 1 << 20))
    everyone, workers = [PS, WORKER0, WORKER1], [WORKER0, WORKER1]
    cases = {"small": (small, everyone, 1), "4MiB": (large, everyone, 1),
             "without_leader": (small, workers, 2), "pair": (small, [PS, WORKER0], 3)}

    target = f"grpc://{cluster.spec['worker'][0]}"
    with tf.Graph().as_default(), tf.compat.v1.Session(target, config=config) as session:
        for key, (name, (x, devices, group)) in enumerate(cases.items(), 1):
            fed = tf.compat.v1.placeholder(x.dtype, x.shape)
            outputs = exchange(fed, devices, group, 10 * key)
            options = tf.compat.v1.RunOptions(experimental={"collective_graph_key": key})
            for scale in 1, 2:
                fetched = session.run(outputs, {fed: scale * x}, options)
                results[f"session/{name}/{scale}"] = checked(scale * x, fetched)

    tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec(cluster.spec))
    # They let the members run side by side.
    tokens = {device: on(device, tf.Variable, 0.0) for device in everyone}
    for key, (name, (x, devices, group)) in enumerate(cases.items(), 11):
        outputs = tf.function(exchange)(tf.constant(x), devices, 10 + group, 10 * key, tokens)
        results[f"eager/{name}"] = checked(x, [output.numpy() for output in outputs])

    try:  # Last, because a failed collective aborts all later ones.
        on(WORKER1, collective_ops.all_reduce_v2, small[0], 2, 13, 1000, timeout=10).numpy()
    except tf.errors.OpError as error:
        results["group_is_full"] = type(error).__name__
    assert "group_is_full" in results
    return results
