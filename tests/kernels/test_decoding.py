"""Numbers, tensors and base64 in strings."""

import base64

import numpy as np

from harness import ALL_DTYPES, NUMBERS, RESOURCE, STRING, VARIANT, values

INVALID = dict(fails="INVALID_ARGUMENT")


def test_decode_raw(g, rng):
    for dtype in NUMBERS + [np.bool_]:
        rows = [row.tobytes() for row in values(rng, dtype, (2, 3))]
        for little_endian in (True, False):
            g.check("DecodeRaw", [rows], out_type=dtype, little_endian=little_endian, exact=True)
    for strings in ([], ["", ""], "abcd"):
        g.check("DecodeRaw", strings, out_type=np.int16)
    g.check("DecodeRaw", ["ab", "abcd"], out_type=np.int16, **INVALID)
    g.check("DecodeRaw", ["abc"], out_type=np.int16, **INVALID)


def test_decode_padded_raw(g):
    strings = ["", "a", "abcde", "0123456789abcdefghij"]
    for dtype in NUMBERS:
        for little_endian in (True, False):
            g.check("DecodePaddedRaw", strings, 16, out_type=dtype, little_endian=little_endian)
    g.check("DecodePaddedRaw", [], 4, out_type=np.int16)
    for length in (0, -2, 3, [4]):
        g.check("DecodePaddedRaw", strings, length, out_type=np.int16, **INVALID)


def test_serialized_tensors_have_the_same_bytes(g, rng):
    for dtype in ALL_DTYPES:
        for shape in [(), (0,), (2, 0, 3), (3, 200)]:
            serialized = g.op("SerializeTensor", values(rng, dtype, shape))
            g.run(serialized, g.op("ParseTensor", serialized, out_type=dtype), exact=True)
    g.check("SerializeTensor", ["", "a", ""])


def test_bad_serialized_tensors(g):
    serialized = g.op("SerializeTensor", [1, 2])
    g.check("ParseTensor", serialized, out_type=STRING, **INVALID)
    for bad in ("", "bogus", [], b"\x08\x03\x22\x01a"):
        g.check("ParseTensor", bad, out_type=np.int32, **INVALID)


def test_serialized_variants_and_handles(g):
    optional = g.op("SerializeTensor", g.op("OptionalFromValue", [[1, 2]]))
    g.check("OptionalGetValue", g.op("ParseTensor", optional, out_type=VARIANT),
            output_types=[np.int32], output_shapes=[None])
    variable = g.op("VarHandleOp", dtype=np.int32, shape=[], shared_name="v")
    g.run(targets=[g.op("AssignVariableOp", variable, 7)])
    parsed = g.op("ParseTensor", g.op("SerializeTensor", variable), out_type=RESOURCE)
    g.check("ReadVariableOp", parsed, dtype=np.int32)


def test_base64(g, rng):
    strings = [rng.bytes(length) for length in range(40)]
    for pad in (False, True):
        encoded = g.op("EncodeBase64", strings, pad=pad)
        g.run(encoded, g.op("DecodeBase64", encoded))
    g.check("EncodeBase64", [])
    for bad in ("a", "abcde", "ab=", "a===", "====", "ab=c", base64.b64encode(b"\xff\xff\xff")):
        g.check("DecodeBase64", bad, **INVALID)
