"""Training against parameter servers that cache their responses, with one step fully traced."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps", )
TRACED_OPS = ("ApplyAdagrad", "SparseApplyAdagrad", "ResourceApplyAdagrad", "GatherV2")


def run(cluster):
    tf.disable_v2_behavior()
    config = tf.ConfigProto()
    config.rpc_options.cache_rpc_response = True
    cluster.start("ps", server_config=config.SerializeToString(),
                  settings="response_cache = { enabled = true; };")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0, config=config)

    tf.set_random_seed(5)
    with tf.device(
            tf.train.replica_device_setter(cluster=cluster.spec,
                                           worker_device="/job:worker/task:0")):
        ids = tf.placeholder(tf.int64, [None])
        hidden = tf.nn.embedding_lookup(
            tf.get_variable("table", [40, 16], partitioner=tf.fixed_size_partitioner(2)), ids)
        scores = hidden @ tf.get_variable("weights", [16, 1], use_resource=True) + tf.get_variable(
            "bias", [1])
        loss = tf.losses.mean_squared_error(ids % 3, scores[:, 0])
        train = tf.train.AdagradOptimizer(0.3).minimize(loss, tf.train.get_or_create_global_step())

    random, trace, untraced = np.random.default_rng(0), tf.RunMetadata(), tf.RunMetadata()
    with tf.Session(server.target) as session:

        def step(**options):
            return session.run([loss, train], {ids: random.integers(40, size=64)}, **options)[0]

        session.run(tf.global_variables_initializer())
        losses = [step() for _ in range(20)]
        losses.append(
            step(
                options=tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE,
                                      output_partition_graphs=True), run_metadata=trace))
        losses.append(step(run_metadata=untraced))
        values = session.run({v.op.name: v for v in tf.global_variables()})
    assert losses[-1] < losses[0] / 2 and not untraced.step_stats.dev_stats

    # Only the lookups and updates are sure to be in a trace under the names that this program gave
    # them.
    wanted = {
        op.name
        for op in tf.get_default_graph().get_operations()
        if op.type in TRACED_OPS and "/job:ps" in op.device}
    stats = [(device.device, node) for device in trace.step_stats.dev_stats
             for node in device.node_stats
             if device.device.startswith("/job:ps") and node.node_name in wanted]
    assert {node.node_name for _, node in stats} == wanted
    assert all(node.all_start_micros > 0 and node.all_end_rel_micros >= node.op_end_rel_micros
               for _, node in stats)
    return {
        "losses": losses, "traced": sorted(f"{device} {node.node_name}" for device, node in stats),
        "partitions": sorted({
            node.device
            for graph in trace.partition_graphs for node in graph.node}), **values}
