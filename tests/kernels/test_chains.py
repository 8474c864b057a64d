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
