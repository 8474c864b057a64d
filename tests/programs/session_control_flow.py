"""Conditionals and loops that span a worker and two parameter servers, partial runs, remote feeds
and fetches."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps", )
WORKER, PS0, PS1 = "/job:worker/task:0", "/job:ps/task:0", "/job:ps/task:1"
MATRIX = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32) / 2


def on(device, function, *arguments, **options):
    with tf.device(device):
        return function(*arguments, **options)


def conditionals(session, resource):
    """Only the branch that is taken may change its variable."""
    left, right = (on(ps, tf.Variable, 0.0, use_resource=resource) for ps in (PS0, PS1))
    choice = tf.placeholder(tf.int32, [])
    result = tf.cond(
        choice > 0, lambda: tf.cond(choice > 1, lambda: on(PS0, tf.assign_add, left, 1.0) * 2,
                                    lambda: tf.constant(-1.0)),
        lambda: on(PS0, tf.negative, on(PS1, tf.assign_add, right, 10.0)))
    session.run([left.initializer, right.initializer])
    seen = [session.run(result, {choice: value})
            for value in (2, 0, 1, 2, 2, 0)] + session.run([left, right])
    assert seen == [2, -10, -1, 4, 6, -20, 3, 20], seen
    return seen


def nested_loops(session, resource):
    """The inner loop adds to one parameter server, and every other outer turn to the other."""
    total, evens = (on(ps, tf.Variable, 0, use_resource=resource) for ps in (PS0, PS1))
    turns = tf.placeholder(tf.int32, [])

    def inner(j):
        with tf.control_dependencies([on(PS0, tf.assign_add, total, j + 1, use_locking=True)]):
            return j + 1

    def outer(i):
        added = tf.while_loop(lambda j: j < i, inner, [0])
        counted = tf.cond(tf.equal(i % 2, 0),
                          lambda: on(PS1, tf.assign_add, evens, 1, use_locking=True) * 0, lambda: 0)
        return added + counted + 1

    loop = tf.while_loop(lambda i: i < turns, outer, [0], parallel_iterations=3)
    session.run([total.initializer, evens.initializer])
    seen = [session.run(loop, {turns: value}) for value in (0, 1, 6)] + session.run([total, evens])
    assert seen == [0, 1, 6, 35, 4], seen
    return seen


def recurrence(session, resource):
    """Backpropagation through a loop whose product is taken where the weights are."""
    weights = on(PS0, tf.Variable, MATRIX, use_resource=resource)
    _, state = tf.while_loop(lambda i, _: i < 4, lambda i, x:
                             (i + 1, tf.tanh(on(PS0, tf.matmul, x, weights))), [0, tf.eye(4)])
    loss = tf.reduce_sum(tf.square(state - 0.5))
    with tf.device(None):
        train = tf.train.GradientDescentOptimizer(0.02).minimize(loss, var_list=[weights])
    session.run(weights.initializer)
    losses = [session.run([loss, train])[0] for _ in range(5)]
    assert losses[-1] < losses[0]
    return np.append(losses, session.run(weights))


def functions(session):
    """Control flow that reaches the parameter server as functions."""
    total, limit = on(PS0, tf.Variable, 0, use_resource=True), tf.placeholder(tf.int32, [])

    def traced(function):
        return tf.function(function,
                           autograph=False).get_concrete_function(tf.TensorSpec([], tf.int32))

    @tf.function(autograph=False, experimental_attributes={"_noinline": True})
    def accumulate(amount):
        return total.assign_add(
            tf.switch_case(amount % 3, [lambda: amount, lambda: -amount, lambda: amount * 10]))

    with tf.device(PS0):
        [power] = tf.raw_ops.While(input=[limit], cond=traced(lambda x: x < 100),
                                   body=traced(lambda x: x * 2))
        [chosen] = tf.raw_ops.If(cond=power > 120, input=[power], Tout=[tf.int32],
                                 then_branch=traced(lambda x: x + 1),
                                 else_branch=traced(lambda x: x - 2))
        result = accumulate(chosen)
    session.run(total.initializer)
    seen = [session.run(result, {limit: value}) for value in (1, 7, 102)]
    assert seen == [129, 1229, 1129], seen
    return seen


def feeds_and_fetches(session):
    with tf.device(PS0):
        scale, fed = tf.Variable([1.0, 2.0]), tf.placeholder(tf.float32, [2])
        scaled = fed * scale
        shifted = scaled + tf.placeholder_with_default([0.5, 0.5], [2])
    session.run(scale.initializer)
    return [
        session.run(shifted, {fed: [3, 4]}),
        session.run(shifted, {scaled: [7, 8]}),
        session.run(shifted, {fed: [3, 4], scale: [-1, -2]}),
        *session.run([scale, fed, scaled], {fed: [5, 6]}),
        session.make_callable(scaled, [fed])([9, 10])]


def partial_runs(session):
    with tf.device(PS0):
        scale, first, second = tf.Variable(3.0), tf.placeholder(tf.float32,
                                                                []), tf.placeholder(tf.float32, [])
        early = first * scale
    late = on(PS1, tf.multiply, on(WORKER, tf.add, early, 1.0), on(PS0, tf.add, second, scale))
    session.run(scale.initializer)
    handles = [session.partial_run_setup([early, late], [first, second]) for _ in range(2)]
    seen = [
        session.partial_run(handle, early, {first: index + 1})
        for index, handle in enumerate(handles)]
    seen += [session.partial_run(handle, late, {second: 7}) for handle in reversed(handles)]
    assert seen == [3, 6, 70, 40], seen
    return seen


def play(target, label, program, *arguments):
    name = f"{label}/{program.__name__}"
    with tf.Graph().as_default(), tf.name_scope(name), tf.device(WORKER):
        with tf.Session(target) as session:
            return {name: program(session, *arguments)}


def play_all(target):
    results = play(target, "v1", feeds_and_fetches) | play(target, "v1", partial_runs)
    for program in (conditionals, nested_loops, recurrence):
        results |= play(target, "v1_ref", program, False)
        results |= play(target, "v1_resource", program, True)
    tf.enable_control_flow_v2()
    for program in (conditionals, nested_loops, recurrence):
        results |= play(target, "v2", program, True)
    return results | play(target, "v2", functions)


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
    return play_all(server.target)
