"""The ops of TensorFlow Recommenders Addons (TFRA), declared for tests that have no copy of it.

tests/tfra/programs/declarations.py compares these with TFRA's own.
"""

import ctypes
import functools
import importlib.util
from pathlib import Path

import schema

PREFIXES = ("TFRA>", "Tfra")
TABLE = "CuckooHashTable"

# The dtypes of keys, and those of the values that TFRA registers for each.
DTYPES = {
    "int32": ["float64", "float32", "int32", "bfloat16"],
    "int64": ["float64", "float32", "int32", "int64", "string", "int8", "float16", "bfloat16"],
    "string": ["bool", "float64", "float32", "int32", "int64", "int8", "float16", "bfloat16"],
}

_HANDLE = "table_handle:resource"
_IN_OUT, _KEY_VALUE = "Tin:type Tout:type", "key_dtype:type value_dtype:type"
_FILES = f"{_HANDLE} dirpath:string file_name:string"
_STITCH = "indices:N*int32 data:N*T", "merged:T", "N:count T:type"
_SEGMENTS = "data:T indices:Tidx segment_ids:Tsegmentids"

# Inputs, outputs and attributes.
_OPS = {
    f"{TABLE}OfTensors": ("", _HANDLE, "container:string? shared_name:string? "
                          f"use_node_name_sharing:bool? {_KEY_VALUE} value_shape:shape? "
                          "init_size:int?"),
    f"{TABLE}Find": (f"{_HANDLE} keys:Tin default_value:Tout", "values:Tout", _IN_OUT),
    f"{TABLE}FindWithExists": (f"{_HANDLE} keys:Tin default_value:Tout", "values:Tout exists:bool",
                               _IN_OUT),
    f"{TABLE}Insert": (f"{_HANDLE} keys:Tin values:Tout", "", _IN_OUT),
    f"{TABLE}Accum": (f"{_HANDLE} keys:key_dtype values_or_deltas:value_dtype exists:bool", "",
                      _KEY_VALUE),
    f"{TABLE}Remove": (f"{_HANDLE} keys:Tin", "", "Tin:type"),
    f"{TABLE}Clear": (_HANDLE, "", _KEY_VALUE),
    f"{TABLE}Size": (_HANDLE, "size:int64", ""),
    f"{TABLE}Export": (_HANDLE, "keys:Tkeys values:Tvalues", "Tkeys:type Tvalues:type"),
    f"{TABLE}Import": (f"{_HANDLE} keys:Tin values:Tout", "", _IN_OUT),
    f"{TABLE}SaveToFileSystem": (_FILES, "", f"{_KEY_VALUE} dirpath_env:string "
                                 "append_to_file:bool buffer_size:count"),
    f"{TABLE}LoadFromFileSystem": (_FILES, "", f"{_KEY_VALUE} dirpath_env:string "
                                   "load_entire_dir:bool buffer_size:count"),
    "DynamicPartition": ("data:T partitions:int32", "outputs:num_partitions*T",
                         "num_partitions:count T:type"),
    "DynamicStitch": _STITCH,
    "DynamicStitchFast": _STITCH,
    "ParallelDynamicStitch": _STITCH,
    "SparseSegmentSum": (_SEGMENTS, "output:T", "T:type Tidx:type? Tsegmentids:type?"),
    "SparseSegmentSumWithNumSegments": (f"{_SEGMENTS} num_segments:Tnumsegments", "output:T",
                                        "T:type Tidx:type? Tnumsegments:type? Tsegmentids:type?"),
}
_FILL_EMPTY_ROWS = (
    "indices:int64 values:T dense_shape:int64 default_value:T",
    "output_indices:int64 output_values:T empty_row_indicator:bool reverse_index_map:int64",
    "T:type")

# What an attribute with a question mark has by default.
_DEFAULTS = {"string": dict(s=b""), "bool": dict(b=False), "int": dict(i=0),
             "shape": dict(shape={}), "type": dict(type="DT_INT32")}


def _argument(word):
    name, kind = word.split(":")
    count, _, kind = kind.rpartition("*")
    if kind in ("resource", "string", "bool", "int32", "int64"):
        return dict(name=name, number_attr=count, type=f"DT_{kind.upper()}")
    return dict(name=name, number_attr=count, type_attr=kind)


def _attribute(word):
    name, kind = word.rstrip("?").split(":")
    if kind == "count":
        return dict(name=name, type="int", has_minimum=True, minimum=1)
    return dict(name=name, type=kind, default_value=_DEFAULTS[kind] if "?" in word else None)


def _definition(name, inputs, outputs, attributes):
    return dict(name=name, is_stateful=TABLE in name,
                input_arg=[_argument(word) for word in inputs.split()],
                output_arg=[_argument(word) for word in outputs.split()],
                attr=[_attribute(word) for word in attributes.split()])


def _named():
    both = {prefix + name: parts for prefix in PREFIXES for name, parts in _OPS.items()}
    return {**both, "TfraSparseFillEmptyRows": _FILL_EMPTY_ROWS}


@functools.cache
def definitions():
    """An OpList, with both spellings of each op that has two."""
    return schema.message("tensorflow.OpList")(
        op=[_definition(name, *parts) for name, parts in _named().items()])


def _spec(word):
    """An argument or an attribute, as TensorFlow's registry reads it."""
    name, kind = word.rstrip("?").split(":")
    default = {"string": "''", "bool": "false", "int": "0", "shape": "{}", "type": "DT_INT32"}
    text = f"{name}: {'int >= 1' if kind == 'count' else kind}"
    return (f"{text} = {default[kind]}" if "?" in word else text).encode()


def _never_run(*_):
    raise AssertionError("a kernel of TFRA's was placed on a TensorFlow task")


_NO_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(_never_run)


def declare():
    """Makes the ops known to this process's TensorFlow. It places only ops that have kernels, so
    each gets one that must not run."""
    package = Path(importlib.util.find_spec("tensorflow").origin).parent
    library = ctypes.CDLL(str(package / "libtensorflow_framework.so.2"))

    def call(function, *arguments):
        getattr(library, function).restype = ctypes.c_void_p
        return ctypes.c_void_p(getattr(library, function)(*arguments))

    status = call("TF_NewStatus")
    for name, parts in _named().items():
        builder = call("TF_NewOpDefinitionBuilder", name.encode())
        for part, words in zip(("Input", "Output", "Attr"), parts):
            for word in words.split():
                call(f"TF_OpDefinitionBuilderAdd{part}", builder, _spec(word))
        call("TF_RegisterOpDefinition", builder, status)
        kernel = call("TF_NewKernelBuilder", name.encode(), b"CPU", None, _NO_KERNEL, None)
        call("TF_RegisterKernelBuilder", name.encode(), kernel, status)
