"""Sharded checkpoints of partitioned variables pass between the parameter servers and local
TensorFlow."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps", )
RANDOM = np.random.default_rng(0)
FOREIGN = {
    "table": RANDOM.normal(size=(301, 6)).astype(np.float32),
    "weights": RANDOM.normal(size=(6, 10)).astype(np.float32),
    "counts": RANDOM.integers(-2**62, 2**62, 301),
    "compact": RANDOM.normal(size=(9, 5)).astype(np.float16),
    "names": np.array([b"", b"a\0b\0", "żółw".encode(), b"x" * 300, b"\xff"], object), }


def model(shards, axis=0):
    """Returns the variables by name; `axis` is the one along which the matrices are cut."""
    def variable(name, initializer, axis=0, **options):
        return tf.get_variable(name, FOREIGN[name].shape, tf.as_dtype(FOREIGN[name].dtype),
                               initializer, partitioner=tf.fixed_size_partitioner(shards,
                                                                                  axis), **options)

    return {
        "table": variable("table", tf.random_normal_initializer(seed=1), axis),
        "weights": variable("weights", tf.random_uniform_initializer(-1, 1, seed=2), axis,
                            use_resource=True),
        "counts": variable("counts", tf.constant_initializer(2**40), trainable=False),
        "compact": tf.get_variable("compact", initializer=-FOREIGN["compact"], trainable=False,
                                   use_resource=True),
        "names": tf.get_variable("names", initializer=FOREIGN["names"][::-1], trainable=False), }


def whole(variables):
    return {name: tf.convert_to_tensor(variable) for name, variable in variables.items()}


def train(target, placement, folder, last_step):
    with tf.Graph().as_default(), tf.device(placement):
        variables, step = model(3), tf.train.get_or_create_global_step()
        ids = tf.placeholder(tf.int64, [None])
        hidden = tf.nn.embedding_lookup(variables["table"], ids, "div")
        loss = tf.reduce_mean(tf.square(hidden @ tf.convert_to_tensor(variables["weights"]) - 1))
        update = [
            tf.train.AdagradOptimizer(0.3).minimize(loss, step),
            tf.scatter_add(list(variables["counts"])[1], [7], [3])]
        values = whole(variables)
        scaffold = tf.train.Scaffold(saver=tf.train.Saver(sharded=True, max_to_keep=2))
        with tf.train.MonitoredTrainingSession(target, checkpoint_dir=str(folder),
                                               scaffold=scaffold, save_checkpoint_steps=5,
                                               save_summaries_steps=None,
                                               log_step_count_steps=None) as session:
            losses = [
                session.run([loss, update], {ids: np.arange(40) * 7 + now % 2})[0]
                for now in range(session.run(step), last_step)]
            return losses, session.run(values)


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
    folder = cluster.scratch / "model"

    def placement():
        return tf.train.replica_device_setter(cluster=cluster.spec,
                                              worker_device="/job:worker/task:0")

    first, _ = train(server.target, placement(), folder, 12)
    tf.Session.reset(server.target)
    second, live = train(server.target, placement(), folder, 20)
    assert len(second) == 8 and second[0] < first[-2] < first[0]

    latest = tf.train.latest_checkpoint(str(folder))
    reader = tf.train.load_checkpoint(latest)
    saved = {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}
    assert saved["global_step"] == 20 and all(
        np.array_equal(saved[name], live[name]) for name in live)
    results = {
        "losses": first + second, **{f"saved/{name}": value
                                     for name, value in saved.items()}, "files": sorted(
            path.name for path in folder.glob("model.ckpt-20*")),
        "leftovers": [path.name for path in folder.glob("*temp*")]}

    with tf.Graph().as_default(), tf.Session() as local:
        for name in model(2):
            parts = tf.global_variables(name)
            for part, value in zip(parts, np.array_split(FOREIGN[name], len(parts))):
                part.load(value, local)
        foreign = tf.train.Saver().save(local, str(cluster.scratch / "foreign"))

    for label, path, expected, shards, axis in [("rows", foreign, FOREIGN, 5, 0),
                                                ("columns", foreign, FOREIGN, 4, 1),
                                                ("own", latest, live, 2, 1)]:
        tf.Session.reset(server.target)
        with tf.Graph().as_default(), tf.device(placement()), tf.Session(server.target) as session:
            values = whole(model(shards, axis))
            tf.train.Saver(sharded=True).restore(session, path)
            for name, value in session.run(values).items():
                assert np.array_equal(value, expected[name]), (label, name)
                results[f"{label}/{name}"] = value
    return results
