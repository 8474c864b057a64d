"""One script for every role, as on a cloud's trainer. TF_CONFIG says which this process has.

It trains the model of train.py. Only the call of tensorworker.serve differs from a stock job.
"""

import tensorflow as tf

import tensorworker
from train import train

cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver(rpc_layer="grpc")
if cluster.task_type == "ps":
    tensorworker.serve()  # was tf.distribute.Server(...).join(), as below
elif cluster.task_type == "worker":
    tf.distribute.Server(cluster.cluster_spec(), cluster.task_type, cluster.task_id).join()
else:
    train(tf.distribute.ParameterServerStrategy(cluster))
