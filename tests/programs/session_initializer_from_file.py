"""An embedding is initialised from a file, on the parameter server beside its variable."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 1, "worker": 1}
UNDER_TEST = ("ps",)


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
    rows, results = np.arange(6, dtype=np.float32), {}
    formats = {
        "raw": (rows.tobytes(), tf.io.decode_raw),
        "proto": (tf.make_tensor_proto(rows).SerializeToString(), tf.io.parse_tensor),
    }
    for name, (content, decode) in formats.items():
        path = cluster.scratch / name
        path.write_bytes(content)
        with (
            tf.Graph().as_default(),
            tf.device(tf.train.replica_device_setter(1)),
            tf.Session(server.target) as session,
        ):
            table = tf.get_variable(
                name,
                [3, 2],
                initializer=lambda shape, dtype, partition_info=None: tf.reshape(
                    decode(tf.io.read_file(str(path)), dtype), shape
                ),
            )
            session.run(table.initializer)
            results[name] = session.run(table)
    return results
