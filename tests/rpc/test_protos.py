"""Our proto/*.proto against the descriptors of the installed TensorFlow.

We declare only the fields that we use, and may declare a message or a string as bytes, an enum as
int32 and a map as repeated entries. Names, numbers, labels and encodings must be TensorFlow's.
"""

import subprocess

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.descriptor import FieldDescriptor as Field

import schema
from cluster import ROOT

# Packages that TensorFlow does not define, or whose descriptors its wheel lacks (TPU).
# Every message of any other package is checked.
OTHER_PACKAGES = ("grpc.health.", "grpc.reflection.", "tensorworker.", "tensorflow.tpu.")
STAND_INS = {(Field.TYPE_BYTES, Field.TYPE_MESSAGE), (Field.TYPE_BYTES, Field.TYPE_STRING),
             (Field.TYPE_INT32, Field.TYPE_ENUM)}


def compile_messages(folder, paths, scratch):
    listing = scratch / "descriptors"
    subprocess.run(["protoc-c", f"-I{folder}", "--include_imports", f"-o{listing}", *paths],
                   check=True)
    pool = descriptor_pool.DescriptorPool()
    files = descriptor_pb2.FileDescriptorSet.FromString(listing.read_bytes()).file
    messages = [message for file in files for message in
                pool.AddSerializedFile(file.SerializeToString()).message_types_by_name.values()]
    for message in messages:
        messages.extend(message.nested_types)
    return [message for message in messages if not message.full_name.startswith(OTHER_PACKAGES)]


def type_name(field):
    return descriptor_pb2.FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()


def field_faults(ours, theirs):
    if ours.number != theirs.number:
        yield f"is number {ours.number}, not {theirs.number}"
    if (ours.label == Field.LABEL_REPEATED) != (theirs.label == Field.LABEL_REPEATED):
        yield "differs in being repeated"
    if ours.type != theirs.type and (ours.type, theirs.type) not in STAND_INS:
        yield f"is {type_name(ours)}, not {type_name(theirs)}"
    if ours.enum_type and theirs.enum_type:
        known = {value.name: value.number for value in theirs.enum_type.values}
        yield from (f"has the wrong value {value.name}" for value in ours.enum_type.values
                    if known.get(value.name) != value.number)


def faults(messages):
    """A message is matched by its name, or by the field that holds it."""
    pairs = []
    for ours in messages:
        try:
            pairs.append((ours, schema.pool().FindMessageTypeByName(ours.full_name)))
        except KeyError:
            pass
    for ours, theirs in pairs:
        for field in ours.fields:
            original = theirs.fields_by_name.get(field.name)
            if original is None:
                yield f"{field.full_name} is not in {theirs.full_name}"
                continue
            yield from (f"{field.full_name} {fault}" for fault in field_faults(field, original))
            pair = field.message_type, original.message_type
            if all(pair) and pair not in pairs:
                pairs.append(pair)
    matched = {ours.full_name for ours, _ in pairs}
    yield from (f"{message.full_name} is unknown to TensorFlow" for message in messages
                if message.full_name not in matched)


def test_our_messages_are_tensorflows(tmp_path):
    messages = compile_messages(ROOT, sorted(ROOT.glob("proto/*.proto")), tmp_path)
    assert "RunGraphRequest" in {message.name for message in messages}
    found = list(faults(messages))
    assert not found, "\n".join(found)


@pytest.mark.parametrize("text, fault", [
    ("message NodeDef { string op = 1; }", "is number 1, not 2"),
    ("message NodeDef { string input = 3; }", "differs in being repeated"),
    ("message NodeDef { string colour = 3; }", "is not in"),
    ("message DeviceAttributes { uint64 incarnation = 6; }", "is uint64, not fixed64"),
    ("message NodeDef { repeated Pair attr = 5; } message Pair { string key = 2; }", "number 2"),
    ("message Unheard {}", "is unknown"),
])
def test_a_wrong_declaration_is_found(tmp_path, text, fault):
    path = tmp_path / "wrong.proto"
    path.write_text(f'syntax = "proto3"; package tensorflow; {text}')
    (found,) = faults(compile_messages(tmp_path, [path], tmp_path))
    assert fault in found
