"""Builds NodeDefs from TensorFlow's op definitions, with no check of shapes or values."""

import dataclasses
import functools
import itertools
import os
import subprocess
import sys

import numpy as np

import schema
import tfra
from cluster import CACHE

from . import tensors

AttrValue = schema.message("tensorflow.AttrValue")
FunctionDef = schema.message("tensorflow.FunctionDef")
NameAttrList = schema.message("tensorflow.NameAttrList")
NodeDef = schema.message("tensorflow.NodeDef")

_PRINT_OPS = """
import sys
from tensorflow.python.client import pywrap_tf_session as api
sys.stdout.buffer.write(api.TF_GetBuffer(api.TF_GetAllOpList()))
"""


@functools.cache
def op_definitions():
    """Every OpDef by name, TFRA's too. They are cached: importing TensorFlow takes seconds."""
    kept = CACHE / f"ops-{schema.tensorflow_version()}.pb"
    if not kept.exists():
        listed = subprocess.run([sys.executable, "-c", _PRINT_OPS], capture_output=True, check=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = kept.with_suffix(f".{os.getpid()}")
        partial.write_bytes(listed.stdout)
        partial.replace(kept)
    listed = schema.message("tensorflow.OpList").FromString(kept.read_bytes())
    return {op.name: op for op in [*listed.op, *tfra.definitions().op]}


@dataclasses.dataclass(frozen=True)
class PerServer:
    """A constant with another value on each server."""

    stock: object
    daemon: object

    def swapped(self):
        return PerServer(self.daemon, self.stock)


@dataclasses.dataclass(frozen=True)
class Output:
    node: "Node"
    index: int
    dtype: int
    name_in_function: str

    @property
    def name(self):
        return f"{self.node.name}:{self.index}" if self.index else self.node.name


class Node:
    """As an input, a node stands for its first output."""

    def __init__(self, proto, inputs=(), after=(), functions=()):
        self.proto, self.name, self.op = proto, proto.name, proto.op
        self.inputs, self.after, self.functions = list(inputs), list(after), list(functions)
        self.outputs = []
        self.value_on_stock = None

    def __getitem__(self, index):
        return self.outputs[index]

    def __iter__(self):
        return iter(self.outputs)

    def set_input(self, index, source):
        self.inputs[index] = output_of(source)

    def write(self, nodes, on_stock=False, in_function=False):
        written = nodes.add()
        written.CopyFrom(self.proto)
        written.input.extend(x.name_in_function if in_function else x.name for x in self.inputs)
        written.input.extend(f"^{node.name}" for node in self.after)
        if on_stock and self.value_on_stock is not None:
            written.attr["value"].tensor.CopyFrom(self.value_on_stock)
        return written


@dataclasses.dataclass(eq=False)
class Function:
    proto: FunctionDef
    nodes: list

    @property
    def name(self):
        return self.proto.signature.name


def output_of(source):
    return source.outputs[0] if isinstance(source, Node) else source


def node_of(source):
    return source.node if isinstance(source, Output) else source


def needed_by(roots):
    """`roots` and every node that they depend on, producers first except in loops."""
    found, seen, stack = [], set(), [(root, False) for root in reversed(roots)]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            found.append(node)
        elif node not in seen:
            seen.add(node)
            sources = [x.node for x in node.inputs] + node.after
            stack += [(node, True)] + [(source, False) for source in reversed(sources)]
    return found


def functions_of(nodes):
    """The functions that `nodes` call, directly or not."""
    direct = [function for node in nodes for function in node.functions]
    indirect = [function for caller in direct for function in functions_of(caller.nodes)]
    return list(dict.fromkeys(direct + indirect))


def _is_typed(value):
    return isinstance(value, (Node, Output, np.ndarray, np.generic, tensors.TensorProto))


def _kind_of(value):
    """The type of an attribute that the op does not declare."""
    if isinstance(value, (list, tuple)):
        return f"list({_kind_of(value[0])})"
    return {bool: "bool", int: "int", float: "float", str: "string", bytes: "string"}[type(value)]


def _shape_proto(shape):
    proto = schema.message("tensorflow.TensorShapeProto")()
    tensors.fill_shape(proto, shape)
    return proto


def _function_reference(function):
    if isinstance(function, NameAttrList):
        return function
    return NameAttrList(name=function if isinstance(function, str) else function.name)


_ATTRIBUTE_FIELDS = {
    "string": ("s", tensors.as_bytes), "int": ("i", int), "float": ("f", float),
    "bool": ("b", bool), "type": ("type", tensors.type_number), "shape": ("shape", _shape_proto),
    "tensor": ("tensor", tensors.encode), "func": ("func", _function_reference),
}


def _attribute(kind, value):
    if isinstance(value, AttrValue):
        return value
    if kind.startswith("list("):
        field, convert = _ATTRIBUTE_FIELDS[kind[5:-1]]
        return AttrValue(list=AttrValue.ListValue(**{field: [convert(item) for item in value]}))
    field, convert = _ATTRIBUTE_FIELDS[kind]
    return AttrValue(**{field: convert(value)})


def _output_types(definition, proto):
    """(name of the argument, position in it, dtype) for each output of a node."""
    def attribute(name):
        if name in proto.attr:
            return proto.attr[name]
        declared = next(attr for attr in definition.attr if attr.name == name)
        if not declared.HasField("default_value"):
            raise TypeError(f"{proto.op} needs the attribute {name}")
        return declared.default_value

    for arg in definition.output_arg:
        if arg.type_list_attr:
            types = attribute(arg.type_list_attr).list.type
        else:
            count = attribute(arg.number_attr).i if arg.number_attr else 1
            types = [arg.type or attribute(arg.type_attr).type] * count
        for position, dtype in enumerate(types):
            yield arg.name, position, dtype


class Builder:
    """The nodes of a graph, or of a function's body."""

    _serials = itertools.count()

    def op(self, op, /, *inputs, name=None, after=(), **attrs):
        definition = op_definitions()[op]
        if len(inputs) != len(definition.input_arg):
            raise TypeError(f"{op} takes the inputs {[arg.name for arg in definition.input_arg]}")
        sources = self._connect(definition, inputs, attrs)
        kinds = {attr.name: attr.type for attr in definition.attr}
        proto = NodeDef(name=name or f"{op.lstrip('_')}_{next(self._serials)}", op=op)
        functions = []
        for key, value in attrs.items():
            if key not in kinds and not key.startswith("_"):
                raise TypeError(f"{op} has no attribute {key}, only {list(kinds)}")
            proto.attr[key].CopyFrom(_attribute(kinds.get(key) or _kind_of(value), value))
            items = value if isinstance(value, (list, tuple)) else [value]
            functions += [item for item in items if isinstance(item, Function)]
        after = [after] if isinstance(after, (Node, Output)) else after
        node = Node(proto, sources, map(node_of, after), functions)
        for index, (arg, position, dtype) in enumerate(_output_types(definition, proto)):
            node.outputs.append(Output(node, index, dtype, f"{node.name}:{arg}:{position}"))
        return node

    @staticmethod
    def attribute_names(op):
        return [attr.name for attr in op_definitions()[op].attr]

    def const(self, value, dtype=None, **options):
        """`value` may also be a TensorProto, which is sent as it is, or a PerServer."""
        if isinstance(value, PerServer):
            node = self.const(value.daemon, dtype, **options)
            node.value_on_stock = tensors.encode(value.stock, dtype)
            return node
        proto = tensors.encode(value, dtype)
        return self.op("Const", value=proto, dtype=proto.dtype, **options)

    def empty(self, dtype, shape):
        return self.const(tensors.TensorProto(dtype=tensors.type_number(dtype),
                                              tensor_shape=_shape_proto(shape)))

    def function(self, dtypes, body, name=None):
        """`body(builder, *arguments)` returns the results. Any node among them that has no
        outputs becomes a control result."""
        proto = FunctionDef()
        proto.signature.name = name or f"function_{next(self._serials)}"
        arguments = []
        for position, dtype in enumerate(map(tensors.type_number, dtypes)):
            node = Node(NodeDef(name=f"argument_{position}", op="_Arg"))
            node.outputs.append(Output(node, 0, dtype, node.name))
            proto.signature.input_arg.add(name=node.name, type=dtype)
            arguments.append(node[0])
        results = body(Builder(), *arguments)
        results = [results] if isinstance(results, (Node, Output)) else list(results)
        for position, result in enumerate(results):
            if isinstance(result, Node) and not result.outputs:
                proto.signature.control_output.append(result.name)
                proto.control_ret[result.name] = result.name
            else:
                arg = proto.signature.output_arg.add(name=f"result_{position}",
                                                     type=output_of(result).dtype)
                proto.ret[arg.name] = output_of(result).name_in_function
        nodes = needed_by([node_of(result) for result in results])
        for node in nodes:
            if node.op != "_Arg":
                node.write(proto.node_def, in_function=True)
                proto.signature.is_stateful |= op_definitions()[node.op].is_stateful
        return Function(proto, nodes)

    def _source(self, value, dtype=None):
        if isinstance(value, (Node, Output)):
            return output_of(value)
        return self.const(value, None if _is_typed(value) else dtype)[0]

    def _connect(self, definition, inputs, attrs):
        """Turns the inputs into outputs of nodes, and adds the attributes that follow from them."""
        groups = [list(value) if arg.number_attr or arg.type_list_attr else [value]
                  for arg, value in zip(definition.input_arg, inputs)]
        # Inputs with a dtype of their own go first, so that plain values can follow them.
        for typed_only in (True, False):
            for arg, group in zip(definition.input_arg, groups):
                for at, value in enumerate(group):
                    if typed_only and not _is_typed(value):
                        continue
                    group[at] = self._source(value, _wanted_type(definition, arg, at, value, attrs))
                    if arg.type_attr:
                        attrs.setdefault(arg.type_attr, group[at].dtype)
        for arg, group in zip(definition.input_arg, groups):
            if arg.number_attr:
                attrs.setdefault(arg.number_attr, len(group))
            if arg.type_list_attr:
                attrs.setdefault(arg.type_list_attr, [source.dtype for source in group])
        return [source for group in groups for source in group]


def _wanted_type(definition, arg, position, value, attrs):
    """The dtype for a plain Python value, or None to go by the value."""
    if _is_typed(value) or isinstance(value, PerServer):
        return None
    if arg.type_list_attr:
        listed = attrs.get(arg.type_list_attr, [])
        return listed[position] if position < len(listed) else None
    if arg.type or arg.type_attr in attrs:
        return arg.type or attrs[arg.type_attr]
    declared = next(attr for attr in definition.attr if attr.name == arg.type_attr)
    allowed = declared.allowed_values.list.type
    if allowed and tensors.type_number(tensors.as_array(value).dtype) not in allowed:
        if np.size(value) == 0 or tensors.as_array(value).dtype.kind == "i":
            int32 = tensors.type_number(np.int32)
            return declared.default_value.type or (int32 if int32 in allowed else allowed[0])
    return None
