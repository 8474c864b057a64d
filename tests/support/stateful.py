"""Graphs with every kind of state. Each function builds one, and returns its steps' fetches."""

import numpy as np
import tensorflow.compat.v1 as tf

raw = tf.raw_ops


def variables():
    old = tf.Variable([1.0, 2.0], use_resource=False)
    new = tf.Variable(tf.range(2000.0), use_resource=True)
    words = tf.Variable([b"\0\xff" * 100, b""], use_resource=True)
    twin = tf.Variable(new.initial_value, use_resource=True)
    never = tf.Variable([0.0], use_resource=False, collections=[])
    return [tf.global_variables_initializer(), [old.assign_add([1, 1]), new.scatter_add(
        tf.IndexedSlices([5.0], [3]))], [old, new, twin, words, tf.is_variable_initialized(never)]]


def tables():
    private = raw.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.float32)
    dense = raw.MutableDenseHashTableV2(empty_key=np.int64(0), deleted_key=np.int64(-1),
                                        value_dtype=tf.float32, initial_num_buckets=8)
    keys = np.arange(1, 50)
    both = private, dense
    return [[raw.LookupTableSizeV2(table_handle=table) for table in both],
            [raw.LookupTableInsertV2(table_handle=table, keys=keys, values=np.float32(keys))
             for table in both],
            [raw.LookupTableFindV2(table_handle=table, keys=keys + 9, default_value=-1.0)
             for table in both]]


def tables_of_strings():
    names = np.array([f"name {number}" for number in range(300)], object)
    static = raw.HashTableV2(key_dtype=tf.string, value_dtype=tf.int64, shared_name="vocabulary")
    mutable = raw.MutableHashTableOfTensorsV2(key_dtype=tf.string, value_dtype=tf.string,
                                              value_shape=[2])
    never = raw.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64)
    found = raw.LookupTableFindV2(table_handle=mutable, keys=names[::7], default_value=["", "?"])
    numbers = raw.LookupTableFindV2(table_handle=static, keys=names[::7],
                                    default_value=np.int64(-1))
    return [raw.LookupTableSizeV2(table_handle=never),
            [raw.InitializeTableV2(table_handle=static, keys=names, values=np.arange(300)),
             raw.LookupTableInsertV2(table_handle=mutable, keys=names[:200],
                                     values=np.stack([names[:200], names[100:]], 1))],
            [numbers, raw.LookupTableSizeV2(table_handle=never),
             tf.strings.to_hash_bucket_fast(found, 1 << 30)]]


def queues():
    numbers = np.array([5, 1, 4, 1, 5, 9, 2, 6, 5, 3])
    order = np.arange(10)
    every = [tf.FIFOQueue(20, [tf.int64] * 2, shapes=[[], []]),
             tf.PaddingFIFOQueue(20, [tf.int64] * 2, shapes=[[], []], shared_name="padded"),
             tf.RandomShuffleQueue(20, 0, [tf.int64] * 2, shapes=[[], []], seed=3),
             tf.PriorityQueue(20, [tf.int64], shapes=[[]])]
    return [[queue.enqueue_many([numbers, order]) for queue in every],
            [[queue.dequeue_many(3)] for queue in every], [queue.close() for queue in every],
            [[queue.dequeue_up_to(20), queue.is_closed()] for queue in every]]


def accumulators():
    dense = tf.ConditionalAccumulator(tf.float32, [2])
    sparse = tf.SparseConditionalAccumulator(tf.float32, [9, 1])
    apply = [dense.apply_grad([1.0, 3.0], 7), sparse.apply_grad([2, 4], [[1.0], [5.0]], None, 7)]
    return [[dense.set_global_step(7), sparse.set_global_step(7)], apply,
            [dense.apply_grad([9.0, 9.0], 6), sparse.apply_grad([4], [[2.0]], None, 7)],
            [dense.take_grad(1), sparse.take_grad(2)]]


def sparse_map():
    number = raw.AddSparseToTensorsMap(sparse_indices=[[1]], sparse_values=[2.5], sparse_shape=[4],
                                       shared_name="map")
    return [number, number, tuple(raw.TakeManySparseFromTensorsMap(
        sparse_handles=[1, 0], dtype=tf.float32, shared_name="map"))]


def seeded():
    in_function = tf.function(lambda: tf.random.uniform([2], seed=4), autograph=False)
    unlowered = in_function.get_concrete_function()
    drawn = [tf.random.normal([3], seed=1),
             raw.StatefulPartitionedCall(args=[], Tout=[tf.float32], f=unlowered),
             tuple(tf.random.learned_unigram_candidate_sampler([[3], [3]], 1, 4, True, 9, seed=2))]
    return [drawn, drawn[0], drawn]


def boxes():
    """A queue holds a list, a map, a tensor array and a stack, of which nothing else has a hold."""
    array = raw.TensorArrayV3(size=2, dtype=tf.float32)
    written = raw.TensorArrayWriteV3(handle=array.handle, index=1, value=[4.0], flow_in=array.flow)
    stack = raw.StackV2(max_size=-1, elem_type=tf.float32)
    listed = raw.TensorListFromTensor(tensor=[[1.0], [2.0]], element_shape=[1])
    mapped = raw.TensorMapInsert(input_handle=raw.EmptyTensorMap(), key=1, value=6.0)
    queue = raw.FIFOQueueV2(component_types=[tf.resource] * 2 + [tf.variant] * 2)
    with tf.control_dependencies([written, raw.StackPushV2(handle=stack, elem=8.0)]):
        put = raw.QueueEnqueueV2(handle=queue, components=[array.handle, stack, listed, mapped])
    array, stack, listed, mapped = raw.QueueDequeueV2(
        handle=queue, component_types=[tf.resource] * 2 + [tf.variant] * 2)
    return [put, [raw.TensorArrayReadV3(handle=array, index=1, flow_in=0.0, dtype=tf.float32),
                  raw.StackPopV2(handle=stack, elem_type=tf.float32),
                  raw.TensorListStack(input_handle=listed, element_shape=[1],
                                      element_dtype=tf.float32),
                  raw.TensorMapLookup(input_handle=mapped, key=1, value_dtype=tf.float32)]]


# The snapshot of version 2 in tests/daemon has these, so a later kind needs a list of its own.
EVERY_KIND = variables, tables, tables_of_strings, queues, accumulators, sparse_map, seeded, boxes
