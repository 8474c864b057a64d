"""What the programs in this folder share."""

import numpy as np

# A restore must admit every row, though a trainer's write counts only from the third on.
CHOOSY = 'tables = ( { match = "*"; admit_after = 3; } );'


def devices(job, count):
    return [f"/job:{job}/replica:0/task:{task}/device:CPU:0" for task in range(count)]


def in_order(name, keys, values):
    """An export, as results that do not depend on the table's order."""
    keys, values = np.asarray(keys), np.asarray(values)
    order = np.argsort(keys)
    return {f"{name}.keys": keys[order], f"{name}.values": values[order]}


def assert_holds(keys, values, exported):
    np.testing.assert_equal(in_order("table", *exported), in_order("table", keys, values))
