"""What the other tests declare in place of TFRA is what TFRA declares."""

from tensorflow.python.framework import op_def_registry
from tensorflow_recommenders_addons import dynamic_embedding  # noqa: F401

import tfra

JOBS, UNDER_TEST = {}, ()


def run(_):
    """Its twins of TensorFlow's ops are only in its builds for GPUs."""
    ours = [op for op in tfra.definitions().op if op.name.startswith(f"TFRA>{tfra.TABLE}")]
    for op in ours:
        real = op_def_registry.get(op.name)
        assert type(op).FromString(real.SerializeToString()) == op, f"{real}\nis not\n{op}"
    return {"compared": [op.name for op in ours]}
