"""numpy arrays to and from TensorProto, without importing TensorFlow."""

import dataclasses
import math

import ml_dtypes
import numpy as np

import schema

TensorProto = schema.message("tensorflow.TensorProto")
DATA_TYPE = schema.pool().FindEnumTypeByName("tensorflow.DataType")

bfloat16 = ml_dtypes.bfloat16
STRING = object
RESOURCE = DATA_TYPE.values_by_name["DT_RESOURCE"].number
VARIANT = DATA_TYPE.values_by_name["DT_VARIANT"].number
REFERENCE_OFFSET = 100
QUANTIZED = [np.dtype([("q" + name, name)])
             for name in ("int8", "uint8", "int16", "uint16", "int32")]

# Each dtype's name in TensorFlow, and the TensorProto field that holds its elements one by one.
_DTYPES = {
    np.float16: ("HALF", "half_val"), bfloat16: ("BFLOAT16", "half_val"),
    np.float32: ("FLOAT", "float_val"), np.float64: ("DOUBLE", "double_val"),
    np.complex64: ("COMPLEX64", "scomplex_val"), np.complex128: ("COMPLEX128", "dcomplex_val"),
    np.int8: ("INT8", "int_val"), np.int16: ("INT16", "int_val"),
    np.int32: ("INT32", "int_val"), np.int64: ("INT64", "int64_val"),
    np.uint8: ("UINT8", "int_val"), np.uint16: ("UINT16", "int_val"),
    np.uint32: ("UINT32", "uint32_val"), np.uint64: ("UINT64", "uint64_val"),
    np.bool_: ("BOOL", "bool_val"), STRING: ("STRING", "string_val"),
    **{dtype: (dtype.names[0].upper(), "int_val") for dtype in QUANTIZED},
}
_NUMBERS = {np.dtype(dtype): DATA_TYPE.values_by_name[f"DT_{name}"].number
            for dtype, (name, _) in _DTYPES.items()}
_NUMPY = {number: dtype for dtype, number in _NUMBERS.items()}
_FIELDS = {np.dtype(dtype): field for dtype, (_, field) in _DTYPES.items()}


@dataclasses.dataclass(frozen=True)
class Opaque:
    """A tensor that numpy cannot hold: handles, variants, or an empty one of a huge shape."""

    dtype: int
    shape: tuple


def type_number(dtype):
    if isinstance(dtype, int):
        return dtype
    dtype = np.dtype(dtype)
    return _NUMBERS[np.dtype(STRING) if dtype.kind in "SU" else dtype]


def type_name(number):
    return DATA_TYPE.values_by_number[number].name


def numpy_type(number):
    return _NUMPY[number]


def as_bytes(text):
    return text if isinstance(text, bytes) else str(text).encode()


def as_array(value, dtype=None):
    """Without `dtype`, numpy values keep theirs and Python's become int32, float32 and so on."""
    if dtype is not None:
        return np.asarray(value, numpy_type(type_number(dtype)))
    if isinstance(value, (np.ndarray, np.generic)):
        return np.asarray(value)
    array = np.asarray(value)
    if array.dtype.kind in "SU":
        return np.asarray(value, STRING)  # numpy's own strings drop trailing NUL bytes.
    narrow = {"i": np.int32, "f": np.float32, "c": np.complex64}.get(array.dtype.kind, array.dtype)
    if array.dtype.kind == "i" and not np.array_equal(array.astype(narrow), array):
        return array
    return array.astype(narrow)


def fill_shape(proto, shape):
    proto.SetInParent()
    if shape is None:
        proto.unknown_rank = True
        return
    for size in shape:
        proto.dim.add(size=-1 if size is None else int(size))


def encode(value, dtype=None):
    if isinstance(value, TensorProto):
        return value
    array = as_array(value, dtype)
    proto = TensorProto(dtype=type_number(array.dtype))
    fill_shape(proto.tensor_shape, array.shape)
    if array.dtype.kind in "OSU":
        proto.string_val.extend(as_bytes(text) for text in array.ravel().tolist())
    else:
        proto.tensor_content = array.tobytes()
    return proto


def _unpack_strings(content, count):
    """All the lengths come first, as varints, and then all the bytes."""
    lengths, at = [], 0
    for _ in range(count):
        length, at = schema.read_varint(content, at)
        lengths.append(length)
    assert at + sum(lengths) == len(content), "the lengths of the strings do not add up"
    for length in lengths:
        yield content[at:at + length]
        at += length


def _listed_elements(proto, dtype):
    listed = list(getattr(proto, _FIELDS[dtype]))
    if _FIELDS[dtype] == "half_val":
        return np.array(listed, np.uint16).view(dtype)
    if dtype.kind == "c":
        return np.array(listed, np.finfo(dtype).dtype).view(dtype)
    return np.array(listed, dtype)


def decode(proto):
    shape = tuple(dim.size for dim in proto.tensor_shape.dim)
    if proto.dtype not in _NUMPY or math.prod(filter(None, shape)) > 2**56 or len(shape) > 32:
        return Opaque(proto.dtype, shape)
    dtype, content = numpy_type(proto.dtype), proto.tensor_content
    if not content:
        flat = _listed_elements(proto, dtype)
    elif dtype == STRING:
        flat = np.array(list(_unpack_strings(content, math.prod(shape))), STRING)
    else:
        flat = np.frombuffer(content, dtype)
    return flat.reshape(shape)
