"""The wire schema of the installed TensorFlow, read from the descriptors in its library.

    tools/tf-python tests/support/schema.py tensorflow.RunGraphRequest

prints the fields of a message, the values of an enum or the methods of a service.
"""

import functools
import importlib.metadata
import importlib.util
import mmap
import sys
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

ROOTS = (
    "tensorflow/core/framework/summary.proto",
    "tensorflow/core/protobuf/worker_service.proto",
    "tensorflow/core/protobuf/master_service.proto",
    "tensorflow/core/protobuf/eager_service.proto",
    "tensorflow/core/protobuf/worker.proto",
    "tensorflow/core/protobuf/master.proto",
    "tensorflow/core/protobuf/transport_options.proto",
    "tensorflow/core/protobuf/tensor_bundle.proto",
    "xla/tsl/protobuf/coordination_service.proto",
    "tsl/profiler/protobuf/profiler_service.proto",
    "tsl/profiler/protobuf/xplane.proto",
)


def tensorflow_version():
    for name in ("tensorflow", "tensorflow-cpu"):
        for found in importlib.metadata.distributions(name=name):
            return found.version
    raise RuntimeError("TensorFlow is not installed: run this with tools/tf-python")


def _libraries():
    package = Path(importlib.util.find_spec("tensorflow").origin).parent
    for folder in (package, Path(sys.prefix) / "lib"):
        for path in sorted(folder.glob("libtensorflow_*.so.2")):
            with open(path, "rb") as file:
                yield mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def read_varint(data, at):
    value = shift = 0
    while True:
        byte, at = data[at], at + 1
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return value, at


def _find(name, libraries):
    """A descriptor starts with its file's name and lasts while its field numbers rise."""
    for library in libraries:
        start = library.find(b"\n" + bytes([len(name)]) + name.encode() + b"\x12")
        if start < 0:
            continue
        end, last = start, 1
        while last <= library[end] >> 3 <= 14 and library[end] & 7 in (0, 2):
            last, (value, after) = library[end] >> 3, read_varint(library, end + 1)
            end = after + (value if library[end] & 7 else 0)
            if last == 12 and library[after:end] == b"proto3":
                break
        return descriptor_pb2.FileDescriptorProto.FromString(library[start:end])
    return None


@functools.cache
def pool():
    libraries, result, seen = list(_libraries()), descriptor_pool.DescriptorPool(), set()

    def add(name):
        if name in seen:
            return
        seen.add(name)
        if name.startswith("google/protobuf/"):
            module = importlib.import_module(name[:-6].replace("/", ".") + "_pb2")
            file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        elif (file := _find(name, libraries)) is None:
            return
        for dependency in file.dependency:
            add(dependency)
        result.Add(file)

    for root in ROOTS:
        add(root)
    return result


def message(full_name):
    """The class of a message, such as "tensorflow.RecvTensorRequest"."""
    return message_factory.GetMessageClass(pool().FindMessageTypeByName(full_name))


def method(path):
    """(request class, response class, is streaming) of a gRPC path; None if unknown."""
    service, name = path.strip("/").split("/")
    try:
        found = pool().FindServiceByName(service).methods_by_name[name]
        return (message(found.input_type.full_name), message(found.output_type.full_name),
                found.client_streaming)
    except KeyError:
        pass
    try:  # The worker and master services name their messages after the method.
        return message(f"tensorflow.{name}Request"), message(f"tensorflow.{name}Response"), False
    except KeyError:
        return None


def describe(name):
    file = pool().FindFileContainingSymbol(name)
    print(f"{name}  ({file.name})")
    if name in {s.full_name for s in file.services_by_name.values()}:
        for m in pool().FindServiceByName(name).methods:
            stream = " (stream)" * m.client_streaming
            print(f"  {m.name}: {m.input_type.full_name} -> {m.output_type.full_name}{stream}")
        return
    try:
        fields = pool().FindMessageTypeByName(name).fields
    except KeyError:
        for value in pool().FindEnumTypeByName(name).values:
            print(f"  {value.number:4} {value.name}")
        return
    for f in fields:
        named = f.message_type or f.enum_type
        scalar = descriptor_pb2.FieldDescriptorProto.Type.Name(f.type).removeprefix("TYPE_").lower()
        kind = "repeated " * (f.label == f.LABEL_REPEATED) + (named.full_name if named else scalar)
        oneof = f" (oneof {f.containing_oneof.name})" if f.containing_oneof else ""
        print(f"  {f.number:4} {f.name}: {kind}{oneof}")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        describe(argument)
