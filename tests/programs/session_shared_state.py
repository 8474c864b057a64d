"""Sessions that bring their own cluster_def and ask to share state see one model."""

import tensorflow.compat.v1 as tf

JOBS = {"ps": 1, "worker": 1}
UNDER_TEST = ("ps",)


def replica(cluster, target, own_job, name):
    """A graph and session whose cluster is the ps and this replica alone."""
    jobs = (
        {"ps": cluster.spec["ps"], own_job: cluster.spec["worker"]}
        if own_job
        else {"store": cluster.spec["ps"]}
    )
    config = tf.ConfigProto(
        cluster_def=tf.train.ClusterSpec(jobs).as_cluster_def(), operation_timeout_in_ms=60000
    )
    config.experimental.share_session_state_in_clusterspec_propagation = True
    with tf.Graph().as_default(), tf.device(f"/job:{next(iter(jobs))}/task:0"):
        steps = tf.Variable(0, name=name)
        return (
            tf.Session(target, config=config),
            steps,
            steps.assign_add(1),
            tf.is_variable_initialized(steps),
        )


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(
        {"local": cluster.spec["worker"]}
    )  # Stock's master refuses the name that it started with.
    results = {}
    for master, target, jobs in (
        ("worker", server.target, ("chief", "worker")),
        ("ps", f"grpc://{cluster.spec['ps'][0]}", (None, None)),
    ):
        chief, steps, chief_step, _ = replica(cluster, target, jobs[0], master)
        chief.run(steps.initializer)
        chief.run(chief_step)
        joiner, joiner_steps, joiner_step, ready = replica(cluster, target, jobs[1], master)
        results[f"master_on_{master}/joiner_sees_model"] = joiner.run(ready)
        if not joiner.run(ready):  # What a script that initialises whatever is missing would do.
            joiner.run(joiner_steps.initializer)
        for _ in range(5):
            joiner.run(joiner_step)
        results[f"master_on_{master}/steps_seen_by_chief"] = chief.run(steps)
    return results
