"""Runs a function that XLA compiles, with FOLDER as TensorFlow's store of compiled executables.

    xla_function.py FOLDER

An executable that is in FOLDER is loaded; otherwise it is compiled and written there.
docs/program-cache.md carries it from one process to another through the program cache.
"""

import os
import sys

os.makedirs(sys.argv[1], exist_ok=True)
os.environ["TF_XLA_FLAGS"] = f"--tf_xla_persistent_cache_directory={sys.argv[1]}"

import tensorflow as tf  # noqa: E402 (it reads the flags as it is imported)


def energy(matrix: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.square(matrix * 3 + 1))


compiled = tf.function(energy, jit_compile=True)
print("result", compiled(tf.reshape(tf.range(16.0), [4, 4])).numpy())
