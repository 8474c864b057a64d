"""One of TFRA's tables in a kernel test's graph. Only the daemon is asked."""

import numpy as np

import tfra
from harness import assert_same, bfloat16


def _dtype(name):
    return np.dtype({"string": object, "bfloat16": bfloat16}.get(name, name))


DTYPE_PAIRS = [(_dtype(key), _dtype(value)) for key in tfra.DTYPES for value in tfra.DTYPES[key]]


class Table:
    def __init__(self, g, key_dtype, value_dtype, width, prefix="TFRA>", **attrs):
        self.g, self.prefix, self.width = g, prefix + tfra.TABLE, width
        self.dtypes = dict(key_dtype=np.dtype(key_dtype), value_dtype=np.dtype(value_dtype))
        self.handle = g.op(f"{self.prefix}OfTensors", value_shape=[width],
                           use_node_name_sharing=True, **self.dtypes, **attrs)

    def op(self, suffix, *inputs, **attrs):
        return self.g.op(self.prefix + suffix, self.handle, *inputs, **attrs)

    def run(self, suffix, *inputs, **keywords):
        return self.g.check(self.prefix + suffix, self.handle, *inputs, daemon_only=True,
                            **keywords)

    def insert(self, keys, rows):
        self.run("Insert", keys, rows)
        return self

    def export(self):
        return self.run("Export", Tkeys=self.dtypes["key_dtype"],
                        Tvalues=self.dtypes["value_dtype"])

    def assert_holds(self, model):
        """`model` maps keys to rows."""
        keys, rows = self.export()
        assert self.run("Size") == [len(model)]
        assert sorted(keys) == sorted(model)
        wanted = np.array([model[key] for key in keys], rows.dtype).reshape(-1, self.width)
        assert_same(wanted, rows, exact=True)
