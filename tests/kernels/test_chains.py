"""Element-wise ops in a function, which the daemon joins into chains."""

import numpy as np

from harness import RESOURCE, values

UNARY, BINARY = ["Neg", "Abs", "Sign"], ["AddV2", "Sub", "Mul", "Maximum", "Minimum"]


def call(g, dtypes, body, inputs, results):
    return g.op("StatefulPartitionedCall", inputs, Tout=results, f=g.function(dtypes, body))


def test_random_expressions(g, rng):
    def body(f, *pool):
        """Mostly a tree, longer than one chain, but some values are used twice."""
        pool, unused = list(pool), []
        for _ in range(rng.integers(2, 40)):
            op = rng.choice(UNARY + BINARY)
            operands = [unused.pop() if unused and rng.random() < 0.7
                        else pool[rng.integers(len(pool) if rng.random() < 0.2 else 3)]
                        for _ in range(1 + (op in BINARY))]
            unused.append(f.op(str(op), *operands))
            pool.append(unused[-1])
        return [pool[-1]]

    for dtype in np.float32, np.float64:
        for shapes in [[(), (), ()], [(700,), (), (700,)], [(), (3, 90), ()], [(0, 2), (), (0, 2)],
                       [(4, 1), (5,), ()], [(1,), (9,), (9,)], [(70001,)] * 3] * 3:
            inputs = [values(rng, dtype, shape, -1.2, 1.2) for shape in shapes]
            g.run(call(g, [dtype] * 3, body, inputs, [dtype]), rtol=1e-4, atol=1e-5)


def update(f, handle, gradient, rate):
    """Returns the value before and after."""
    old = f.op("ReadVariableOp", handle, dtype=np.float32)
    step = f.op("RealDiv", f.op("Sub", f.op("Square", gradient), old), f.op("Sqrt", rate))
    assign = f.op("AssignSubVariableOp", handle, step)
    return old, f.op("ReadVariableOp", handle, dtype=np.float32, after=[assign])


def test_updates_of_a_variable(g, rng):
    def check(shape, gradient_shape, results, **options):
        handle = g.op("VarHandleOp", dtype=np.float32, shape=shape, shared_name=f"v{shape}")
        if shape is not None:
            g.run(targets=[g.op("AssignVariableOp", handle, values(rng, np.float32, shape))])
        node = call(g, [RESOURCE, np.float32, np.float32], lambda *a: update(*a)[-results:],
                    [handle, values(rng, np.float32, gradient_shape), np.float32(4)],
                    [np.float32] * results)
        for _ in range(2):
            g.run(node, rtol=1e-5, atol=1e-5, **options)

    for results in 1, 2:  # With two, the old value has another reader and must stay as it is.
        for shape, gradient_shape in [([], []), ([600], [600]), ([600], []), ([3, 5], [5]),
                                      ([0], [0]), ([300, 300], [300, 300])]:
            check(shape, gradient_shape, results)
    check([3], [4], 1, fails=True)
    check([3], [2, 3], 1, fails=True)
    check([], [2], 1, fails=True)
    check(None, [2], 1, fails=True)


def read(f, handle, after=()):
    return f.op("ReadVariableOp", handle, dtype=np.float32, after=list(after))


def track(f, handle, sample, rate):
    """Moves an average, and reads it back."""
    step = f.op("Mul", f.op("Sub", sample, read(f, handle)), rate)
    return read(f, handle, [f.op("AssignAddVariableOp", handle, step)])


def adam(f, weights, mean, variance, gradient, rate, scale):
    """As Keras sends it."""
    mean = track(f, mean, gradient, rate)
    spread = f.op("Sqrt", f.op("Abs", track(f, variance, f.op("Square", gradient), rate)))
    step = f.op("RealDiv", f.op("Mul", mean, f.op("Sqrt", scale)), f.op("AddV2", spread, rate))
    return [f.op("Identity", rate, after=[f.op("AssignSubVariableOp", weights, step)])]


def check_adam(g, rng, shapes, gradient_shape, body=adam, order=(0, 1, 2), **options):
    handles = [g.op("VarHandleOp", dtype=np.float32, shape=None, shared_name=f"slot{index}")
               for index in range(3)]
    g.run(targets=[g.op("AssignVariableOp", handle, values(rng, np.float32, shape))
                   for handle, shape in zip(handles, shapes)])
    node = call(g, [RESOURCE] * 3 + [np.float32] * 3, body,
                [*(handles[index] for index in order), values(rng, np.float32, gradient_shape),
                 np.float32(0.25), np.float32(2)], [np.float32])
    for _ in range(2):
        g.run(node, **options)
    if not options:
        g.run([read(g, handle) for handle in handles], rtol=1e-5, atol=1e-5)


def test_an_optimizer_with_slots(g, rng):
    for shape in [], [1], [0], [255], [257], [300, 300]:
        check_adam(g, rng, [shape] * 3, shape)
    check_adam(g, rng, [[3, 5]] * 3, [5])
    check_adam(g, rng, [[700]] * 3, [])
    check_adam(g, rng, [[700], [700], []], [])  # One slot is a scalar.
    check_adam(g, rng, [[3, 5], [3, 5], [5]], [5])
    check_adam(g, rng, [[700], [700], []], [700], fails=True)
    check_adam(g, rng, [[700], [], []], [], fails=True)
    check_adam(g, rng, [[], [4], [4]], [4], fails=True)


def test_slots_are_updated_though_the_weights_are_in_a_dead_branch(g, rng):
    def body(f, weights, mean, variance, gradient, rate, scale):
        never = f.op("Switch", scale, f.op("Less", scale, rate))[1]
        [done] = adam(f, weights, mean, variance, gradient, rate, never)
        return [f.op("Merge", [done, rate])[0]]

    check_adam(g, rng, [[700]] * 3, [700], body)


def test_one_variable_under_two_handles(g, rng):
    def body(f, weights, mean, _, gradient, rate, scale):
        step = f.op("Mul", track(f, mean, gradient, rate), scale)
        return [f.op("Identity", rate, after=[f.op("AssignSubVariableOp", weights, step)])]

    check_adam(g, rng, [[700]] * 3, [700], body, order=(0, 0, 2))


def test_random_updates_within_updates(g, rng):
    """Some are longer than one chain."""
    def body(f, *arguments):
        unused, inputs = list(arguments[:-2]), arguments[-2:]

        def store(depth):
            handle = unused.pop()
            change = f.op(str(rng.choice(BINARY)), read(f, handle), expression(depth))
            return handle, f.op(str(rng.choice(["AssignAddVariableOp", "AssignSubVariableOp"])),
                                handle, change)

        def expression(depth):
            if not depth:
                return inputs[rng.integers(2)]
            if unused and rng.random() < 0.4:
                handle, stored = store(depth - 1)
                return read(f, handle, [stored])
            op = str(rng.choice(UNARY[:2] + BINARY))
            return f.op(op, *(expression(depth - 1) for _ in range(1 + (op in BINARY))))

        return [f.op("Identity", inputs[1], after=[store(rng.integers(1, 8))[1]])]

    handles = [g.op("VarHandleOp", dtype=np.float32, shape=None, shared_name=f"nested{index}")
               for index in range(12)]
    for shape, other in [([], []), ([600], []), ([600], [600]), ([3, 5], [5])] * 8:
        g.run(targets=[g.op("AssignVariableOp", handle, values(rng, np.float32, shape, -1, 1))
                       for handle in handles])
        inputs = [values(rng, np.float32, each, -1, 1) for each in (shape, other)]
        g.run(call(g, [RESOURCE] * 12 + [np.float32] * 2, body, handles + inputs, [np.float32]))
        g.run([read(g, handle) for handle in handles], rtol=1e-4, atol=1e-5)
