"""The daemon's peak memory stays within 1.15 times its variables plus the tensors in flight."""

import numpy as np
import pytest

import sized

MIB = 1 << 20
ROW_BYTES = 4 * sized.WIDTH


@pytest.fixture
def task(start):
    task = start()
    if task.is_sanitized():
        pytest.skip("a sanitizer has memory of its own")
    return task


def assert_peak_is_within(task, variables, in_flight):
    print(f"{task.resident('VmHWM') // MIB} MiB at the peak, for {variables // MIB} MiB of "
          f"variables and {in_flight // MIB} in flight")
    assert variables < task.resident("VmHWM") <= 1.15 * variables + in_flight


def test_sparse_training_on_batches_of_many_sizes_and_a_save(task):
    rows, largest_batch, graph = 1 << 20, 100_000, sized.Graph(task.worker)
    for name in ("table", "sums"):
        graph.assign(name, graph.filled(rows, sized.WIDTH))
    graph.run()
    for batch in range(largest_batch // 25, largest_batch + 1, largest_batch // 25):
        graph.train_rows(rows, batch)
        graph.run()
    graph.save(str(task.cluster.scratch / "saved"), ["table", "sums"])
    graph.run()
    assert_peak_is_within(task, 2 * rows * ROW_BYTES, largest_batch * ROW_BYTES)


def test_dense_pushes_and_pulls(task):
    names = [f"layer{index}" for index in range(64)]
    count, graph = 4 * MIB, sized.Graph(task.worker)
    pushed = dict(dtype="DT_FLOAT", tensor_shape=dict(dim=[dict(size=count)]),
                  tensor_content=np.ones(count, np.float32).tobytes())
    for name in names:
        graph.assign(name, graph.filled(count))
    graph.run()
    for name in names[::2]:
        added = graph.add("AssignAddVariableOp", graph.variable(name), graph.receive("gradient"),
                          dtype=sized.FLOAT)
        graph.send(graph.read(name, f"^{added}"), "weights")
        graph.run(send=[dict(name=task.worker.key("gradient"), tensor=pushed)],
                  recv_key=[task.worker.key("weights")])
    assert_peak_is_within(task, len(names) * 4 * count, 2 * 4 * count)
