"""Joins a cluster as MultiWorkerMirroredStrategy does, and sums with two other members.

    collective_peer.py CLUSTER_AS_JSON LEADER
"""

import json
import sys

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.ops import collective_ops

context.context().configure_collective_ops(collective_leader=sys.argv[2])
context.context().enable_collective_ops(tf.train.ServerDef(
    cluster=tf.train.ClusterSpec(json.loads(sys.argv[1])).as_cluster_def(), job_name="worker",
    task_index=0, protocol="grpc", default_session_config=context.context().config))
context.context().ensure_initialized()

total = collective_ops.all_reduce_v2(tf.constant([10.0, 20.0]), 3, 1, 1)
print("the sum is", total.numpy().tolist(), flush=True)
