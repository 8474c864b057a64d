"""Prints src/graph/signatures.def from the installed TensorFlow's op definitions.

    tools/tf-python tools/op_signatures.py > src/graph/signatures.def

src/graph/signature.c describes the notation.
"""

import os
from typing import Any
from urllib.parse import quote

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402
from tensorflow.core.framework import op_def_pb2, types_pb2  # noqa: E402
from tensorflow.python.client import pywrap_tf_session  # noqa: E402

FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}


def dtype(number: int) -> str:
    name: str = types_pb2.DataType.Name(number)[len("DT_"):]
    return name.lower() if number else name


def argument(arg: Any) -> str:
    kind = f"{arg.type_list_attr}..." if arg.type_list_attr else arg.type_attr or dtype(arg.type)
    count = f"{arg.number_attr}*" if arg.number_attr else ""
    return f"{arg.name}:{'&' * arg.is_ref}{count}{kind}"


def item(kind: str, value: Any) -> str:
    if kind == "type":
        return dtype(value)
    if kind == "float":
        return str(np.float32(value))
    if kind in ("int", "bool"):
        return str(value).lower()
    if kind == "func":
        return quote(value.name, safe="")
    return quote(value if kind == "string" else value.SerializeToString(), safe="/")


def attribute(attr: Any) -> str:
    text = f"{attr.name}:{attr.type}" + (f">{attr.minimum}" if attr.has_minimum else "")
    if not attr.HasField("default_value"):
        return text
    kind = attr.type.removeprefix("list(").removesuffix(")")
    field = FIELDS.get(kind, kind)
    if kind == attr.type:
        return f"{text}={item(kind, getattr(attr.default_value, field))}"
    values = getattr(attr.default_value.list, field)
    return f"{text}=" + "".join(f"{item(kind, value)}," for value in values)


def table() -> str:
    listed = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    lines = [f"/* TensorFlow {tf.__version__}'s ops, written by tools/op_signatures.py. */"]
    for op in sorted(op_def_pb2.OpList.FromString(listed).op, key=lambda op: str(op.name)):
        columns = [op.name, *(" ".join(map(argument, a)) for a in (op.input_arg, op.output_arg)),
                   " ".join(map(attribute, op.attr))]
        quoted = ", ".join(f'"{column}"' for column in columns)
        lines.append(f"{{{quoted}{', STATEFUL' * op.is_stateful}}},")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(table(), end="")
