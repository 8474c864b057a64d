"""Everyday mistakes raise the usual errors and leave the session usable; sessions share or isolate
their state."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps", )
WORKER, PS0, PS1 = "/job:worker/task:0", "/job:ps/task:0", "/job:ps/task:1"


def outcome(action, *arguments, **options):
    try:
        action(*arguments, **options)
    except tf.errors.OpError as error:
        return type(error).__name__
    return "no error"


def mistakes(target, scratch):
    ids, values, flag = tf.placeholder(tf.int32), tf.placeholder(tf.float32), tf.placeholder(
        tf.bool, [])
    cases = {}
    for kind, resource in [("ref", False), ("resource", True)]:
        with tf.device(PS0):
            table = tf.Variable(np.ones((4, 2), np.float32), name=kind, use_resource=resource)
            unset = tf.Variable(1.0, collections=[], use_resource=resource)
            rows = tf.gather(table, ids)
            cases[f"{kind}/uninitialised"] = unset, {}
            cases[f"{kind}/uninitialised_update"] = tf.assign_add(unset, 1.0), {}
            cases[f"{kind}/gather_range"] = rows, {ids: [0, 4]}
            cases[f"{kind}/gather_negative"] = rows, {ids: [-1]}
            cases[f"{kind}/scatter_range"] = tf.scatter_add(table, ids,
                                                            values), {ids: [9], values: [[1, 1]]}
            cases[f"{kind}/scatter_shape"] = tf.scatter_add(table, ids, values), {
                ids: [0, 1], values: [[1, 1]]}
            cases[f"{kind}/update_shape"] = tf.assign_add(table, values), {values: [1, 2, 3]}
            cases[f"{kind}/broadcast"] = table * values, {values: [1, 2, 3]}
        with tf.device(PS1):
            relayed = rows * 2
        with tf.device(WORKER):
            cases[f"{kind}/error_upstream"] = tf.reduce_sum(relayed), {ids: [7]}
            checked = tf.check_numerics(values, "gradient")
        cases[f"{kind}/error_on_worker"] = tf.assign_add(table, checked), {
            values: np.full((4, 2), np.nan)}
    with tf.device(PS0):
        cases["assign_shape"] = tf.assign(tf.global_variables()[0], values), {values: [1, 2, 3]}
        cases["assert"] = tf.Assert(flag, ["flag is", flag]), {flag: False}
        cases["not_fed"] = tf.placeholder(tf.float32) + 1, {}
        saver, tables = tf.train.Saver(), tf.global_variables()
        restore, path = saver.saver_def.restore_op_name, saver.saver_def.filename_tensor_name
        cases["missing_checkpoint"] = restore, {path: f"{scratch}/absent"}
        for label, name, shape, dtype in [("key", "other", [4, 2], tf.float32),
                                          ("shape", "ref", [5, 2], tf.float32),
                                          ("type", "ref", [4, 2], tf.int64)]:
            other = tf.train.Saver({name: tf.Variable(tf.zeros(shape, dtype),
                                                      collections=[])}).saver_def
            cases[f"checkpoint_{label}"] = other.restore_op_name, {
                other.filename_tensor_name: f"{scratch}/model"}
        steps = tf.Variable(0, name="steps")
    with tf.device(WORKER):
        health = [tf.assign_add(steps, 1), tf.add_n(tables)]

    results = {}
    with tf.Session(target) as session:
        session.run(tf.global_variables_initializer())
        saver.save(session, f"{scratch}/model", write_meta_graph=False)
        for count, (name, (fetch, feed)) in enumerate(cases.items(), 1):
            results[name] = outcome(session.run, fetch, feed)
            step, total = session.run(health)
            assert results[name] != "no error" and step == count and (total == 2).all(), name
    return results


def queues(target):
    with tf.device(PS0):
        queue = tf.FIFOQueue(2, tf.int32, shapes=[()])
        put, take, size = queue.enqueue(7), queue.dequeue(), queue.size()
    brief, results = tf.RunOptions(timeout_in_ms=300), {}
    with tf.Session(target) as session, ThreadPoolExecutor(1) as pool:
        results["dequeue_timeout"] = outcome(session.run, take, options=brief)
        time.sleep(0.3)  # Nothing tells a client that its cancellation has reached the queue.
        session.run(put)
        session.run(put)
        results["enqueue_timeout"] = outcome(session.run, put, options=brief)
        time.sleep(0.3)
        assert [session.run(fetch) for fetch in (size, take, take, size)] == [2, 7, 7, 0]
        blocked = pool.submit(outcome, session.run, take)
        time.sleep(0.3)
        session.run(queue.close())
        results["closed_while_waiting"] = blocked.result(10)
        results["dequeue_closed"] = outcome(session.run, take)
        results["enqueue_closed"] = outcome(session.run, put)
        assert session.run(size) == 0 and session.run(queue.is_closed())
    return results


def resets(target):
    with tf.device(PS0):
        variables = {"default": tf.Variable(1.0, name="kept")}
        with tf.container("trial"):
            variables["trial_ref"], variables["trial_resource"] = tf.Variable(2.0), tf.Variable(
                3.0, use_resource=True)
    results = {}
    for label, containers in [("reset_trial", ["trial"]), ("reset_default", [])]:
        with tf.Session(target) as session:
            session.run(tf.global_variables_initializer())
        tf.Session.reset(target, containers)
        with tf.Session(target) as session:
            results.update({
                f"{label}/{name}": outcome(session.run, v)
                for name, v in variables.items()})
    assert results["reset_trial/default"] == "no error" != results["reset_default/default"]
    return results


def isolation(target, spec):
    """The propagated cluster calls the same tasks by other names."""
    def doubled_variable(ps, worker):
        with tf.device(ps):
            variable = tf.Variable(1.0, name="shared")
        with tf.device(worker):
            return variable, variable * 2

    renamed = tf.train.ClusterSpec({"trainer": spec["worker"],
                                    "store": spec["ps"][::-1]}).as_cluster_def()
    cases = [("plain", None, PS0, WORKER),
             ("isolated", tf.ConfigProto(isolate_session_state=True), PS0, WORKER),
             ("propagated", tf.ConfigProto(cluster_def=renamed), "/job:store/task:1",
              "/job:trainer/task:0")]
    owned, _ = doubled_variable(PS0, WORKER)
    results = {}
    with tf.Session(target) as owner:
        owner.run(owned.initializer)
        for number, (label, config, *devices) in enumerate(cases, 2):
            with tf.Graph().as_default():
                variable, doubled = doubled_variable(*devices)
                with tf.Session(target, config=config) as session:
                    results[f"{label}/before"] = outcome(session.run, doubled)
                    variable.load(number, session)
                    results[f"{label}/values"] = [session.run(doubled), owner.run(owned)]
                with tf.Session(target, config=config) as session:
                    results[f"{label}/reopened"] = outcome(session.run, doubled)
    assert [results[f"{label}/values"] for label, *_ in cases] == [[4, 2], [6, 2], [8, 2]]
    return results


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
    results = {}
    for program, *arguments in [(mistakes, cluster.scratch), (queues, ), (resets, ),
                                (isolation, cluster.spec)]:
        with tf.Graph().as_default():
            results.update(program(server.target, *arguments))
    return results
