"""docs/options.md accounts for each field that a client can set, once."""

import collections
import re

import pytest

import schema
from cluster import ROOT

MESSAGES = """ConfigProto ConfigProto.Experimental GraphOptions RunOptions RunOptions.Experimental
    CallableOptions RPCOptions ServerDef eager.Operation""".split()
EAGER = schema.pool().FindServiceByName("tensorflow.eager.EagerService")
MESSAGES += sorted({f"eager.{method.input_type.name}" for method in EAGER.methods})


@pytest.mark.parametrize("message", MESSAGES)
def test_every_field_has_one_row(message):
    listed = collections.defaultdict(list)
    rows = re.findall(r"^\| (\S+) \| (?:honoured|refused|no effect)[^|]*\|(.*)",
                      (ROOT / "docs/options.md").read_text(), re.M)
    for name, fields in rows:
        listed[name] += re.findall(r"`(\w+)`", fields)
    fields = schema.pool().FindMessageTypeByName(f"tensorflow.{message}").fields_by_name
    assert sorted(listed[message]) == sorted(fields)
