"""Tensors of every type, from empty to 64 MiB, go to a parameter server and
come back bit for bit."""

import hashlib

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 1, "worker": 1}
UNDER_TEST = ("ps", )
WORKER, PS = "/job:worker/task:0", "/job:ps/task:0"
TYPES = ("bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
         "float16 bfloat16 float32 float64 complex64 complex128 string").split()
SHAPES = {"scalar": (), "empty": (2, 0, 3), "small": (2, 3), "long": (1500, )}


def extremes(dtype):
    if dtype == tf.string:
        return [b"a\0b\0", b"", b"\0", b"\xff\xfe", "żółw".encode(), b"x" * 200]
    if dtype.is_bool:
        return [True, False, False]
    if dtype.is_integer:
        return [dtype.max, dtype.min, 0, 1, dtype.max // 3]
    if dtype.is_complex:
        return [1.5 - 2j, complex(np.inf, -0.0), complex(np.nan, 1e-30)]
    return [-1.5, dtype.max, -0.0, np.nan, -np.inf, 1e-7]


def bits(value, dtype):
    if dtype == tf.string:
        return np.array(value, object)
    return np.ascontiguousarray(value).reshape(-1).view(np.uint8)


def journeys(value, dtype):
    """The feed and, for each way through the parameter server, the tensor that comes out."""
    with tf.device(WORKER):
        fed = tf.placeholder(dtype, value.shape)
    with tf.device(PS):
        direct = tf.placeholder(dtype, value.shape)
        ref, resource = tf.Variable(fed, use_resource=False), tf.Variable(direct, use_resource=True)
        constant = tf.Variable(tf.constant(value, dtype), use_resource=True)
    with tf.device(WORKER):
        ways = {"ref": ref, "resource": tf.identity_n([resource])[0], "constant": constant}
    return {fed: value, direct: value}, ways


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)

    feeds, fetches, sent = {}, {}, {}
    for dtype in map(tf.as_dtype, TYPES):
        values = np.array(extremes(dtype), dtype.as_numpy_dtype)
        cases = {label: np.resize(values, shape) for label, shape in SHAPES.items()}
        for label, value in {**cases, "uniform": np.resize(values[:1], (10, 30))}.items():
            feed, fetches[dtype, label] = journeys(value, dtype)
            feeds.update(feed)
            sent[dtype, label] = value
    with tf.Session(server.target) as session:
        session.run(tf.global_variables_initializer(), feeds)
        received = session.run(fetches)
    results = {}
    for (dtype, label), value in sent.items():
        for way, got in received[dtype, label].items():
            name = f"{dtype.name}/{label}/{way}"
            results[name] = bits(got, dtype)
            assert np.shape(got) == value.shape and np.array_equal(results[name], bits(
                value, dtype)), name

    large = np.random.default_rng(0).integers(48, 58, 64 << 20,
                                              np.uint8).view(np.float32).reshape(-1, 64)
    with tf.Graph().as_default(), tf.Session(server.target) as session:
        with tf.device(WORKER):
            fed = tf.placeholder(tf.float32, large.shape)
        with tf.device(PS):
            table = tf.Variable(fed, name="large")
        session.run(table.initializer, {fed: large})
        back = session.run(table)
    assert np.array_equal(back, large)
    return {**results, "large": hashlib.sha256(back).hexdigest()}
