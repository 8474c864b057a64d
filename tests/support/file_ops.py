"""The ops that take paths, run on one daemon. The client itself never opens a path."""

import tensorflow.compat.v1 as tf


def saving_range(prefix, count, first, name="x"):
    return tf.raw_ops.SaveV2(prefix=prefix, tensor_names=[name], shape_and_slices=[""],
                             tensors=[tf.range(first, first + count)])


class Files:
    def __init__(self, task):
        self.task = task

    def run(self, build):
        with tf.Graph().as_default(), tf.Session(f"grpc://{self.task.address}") as session:
            return session.run(build())

    def read(self, path):
        return self.run(lambda: tf.io.read_file(path))

    def write(self, path, contents):
        self.run(lambda: tf.io.write_file(path, contents))

    def match(self, pattern):
        return [path.decode() for path in self.run(lambda: tf.io.matching_files(pattern))]

    def save(self, prefix, count, first=0, name="x"):
        self.run(lambda: saving_range(prefix, count, first, name))

    def merge(self, parts, prefix):
        self.run(lambda: tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=parts,
                                                       destination_prefix=prefix))

    def restore(self, prefix, name="x"):
        """The count and the first number of what `save` wrote."""
        def build():
            value, = tf.raw_ops.RestoreV2(prefix=prefix, tensor_names=[name], shape_and_slices=[""],
                                          dtypes=[tf.int32])
            return tf.size(value), value[0], tf.reduce_all(
                tf.equal(value, value[0] + tf.range(tf.size(value))))
        count, first, is_in_order = self.run(build)
        assert is_in_order
        return count, first
