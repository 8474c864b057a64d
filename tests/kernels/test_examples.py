"""Parsing Example and SequenceExample messages."""

import struct

import numpy as np

from harness import STRING, assert_same, values

INVALID = dict(fails="INVALID_ARGUMENT")
DTYPES = [STRING, np.float32, np.int64]
SPLITS = [np.int32, np.int64, np.int32]


def varint(number):
    number = int(number) % 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def feature(rng, dtype, count):
    items = values(rng, dtype, (count,))
    if dtype is STRING:
        return field(1, b"".join(field(1, item) for item in items))
    number, tag, encode = (2, b"\x0d", struct.Struct("<f").pack) if dtype is np.float32 else (
        3, b"\x08", varint)
    if count and rng.random() < 0.5:
        return field(number, field(1, b"".join(map(encode, items))))
    return field(number, b"".join(tag + encode(item) for item in items))


def section(number, entries):
    return field(number, b"".join(field(1, field(1, key.encode()) + field(2, value))
                                  for key, value in entries.items()))


def keys(kind):
    return [f"{kind}{i}" for i in range(len(DTYPES))]


def some_features(rng, make):
    """Sparse, dense, padded, ragged and unwanted ones, each of which may be absent."""
    counts = dict(s=range(4), d=[2], p=[0, 2, 4], r=range(4), u=[1])
    return {key: make(dtype, choices) for kind, choices in counts.items()
            for key, dtype in zip(keys(kind), DTYPES) if rng.random() < 0.7}


def example(rng):
    return section(1, some_features(rng, lambda dtype, counts:
                                    feature(rng, dtype, rng.choice(counts))))


def sequence_example(rng):
    return example(rng) + section(2, some_features(rng, lambda dtype, counts: b"".join(
        field(1, feature(rng, dtype, rng.choice(counts))) for _ in range(rng.integers(4)))))


def defaults(rng, shape):
    return [values(rng, dtype, shape) for dtype in DTYPES]


def test_examples(g, rng):
    for size in [0, 1, 2, 3, 5, 8, 40]:
        batch = [example(rng) + example(rng) * (size == 5) for _ in range(size)]
        dense, fallbacks = keys("d") + keys("p"), defaults(rng, (1, 2)) + defaults(rng, ())
        attrs = dict(sparse_types=DTYPES, dense_shapes=[[1, 2]] * 3 + [[None, 2]] * 3, exact=True)
        for serialized in [batch] + batch[:1]:
            g.check("ParseExampleV2", serialized, [], keys("s"), dense, keys("r"), fallbacks,
                    num_sparse=3, ragged_value_types=DTYPES, ragged_split_types=SPLITS, **attrs)
        g.check("ParseExample", batch, ["name"] * size, keys("s"), dense, fallbacks, **attrs)
        g.check("ParseSingleExample", example(rng), fallbacks, num_sparse=3, sparse_keys=keys("s"),
                dense_keys=dense, **attrs)


def parse(g, serialized, names=(), sparse=("s",), default=np.int64([]), shape=(2,), **options):
    attrs = dict(num_sparse=len(sparse), sparse_types=[np.float32] * len(sparse),
                 ragged_value_types=[], ragged_split_types=[], dense_shapes=[shape])
    return g.check("ParseExampleV2", serialized, list(names), list(sparse), ["d"], [], [default],
                   **{**attrs, **options})


def test_features_without_a_kind_and_unknown_fields(g, rng):
    good = section(1, dict(d=feature(rng, np.int64, 2), s=feature(rng, np.float32, 1)))
    kindless = section(1, dict(d=b"", s=b""))
    parse(g, [good + kindless, kindless, b"", b"\x18\x01" + good + field(2, b"\xff")],
          default=np.int64([1, 2]))


def test_bad_examples(g, rng):
    good = section(1, dict(d=feature(rng, np.int64, 2)))
    parse(g, [good])
    for bad in [b"", b"\x0a\x05a", b"\x0f", section(1, dict(d=feature(rng, np.int64, 3))),
                section(1, dict(d=feature(rng, np.float32, 2))), section(1, dict(d=field(4, b""))),
                good + section(1, dict(s=feature(rng, STRING, 0))),
                section(1, dict(d=field(3, field(1, b"\x01\x80"))))]:
        parse(g, [good, bad], **INVALID)
    parse(g, [[good]], **INVALID)
    parse(g, [good], sparse=["d"], **INVALID)
    for options in [dict(names=["a", "b"]), dict(default=np.int64([1])), dict(shape=[None, 2]),
                    dict(shape=[None, 3], default=np.int64(0)), dict(shape=[1, None]),
                    dict(shape=None), dict(dense_shapes=[]), dict(num_sparse=2),
                    dict(default=np.int32([])), dict(ragged_split_types=[np.int32])]:
        parse(g, [good], **options, **INVALID)


def test_damaged_examples_are_parsed_or_refused(g, rng):
    for _ in range(200):
        damaged = bytearray(sequence_example(rng))
        damaged[rng.integers(len(damaged))] = rng.integers(256)
        outputs = parse_sequences(g, rng, [bytes(damaged)], may_fail=True, daemon_only=True)
        assert outputs is None or len(outputs[0]) == len(outputs[3])


SEQUENCE_ATTRS = dict(
    Ncontext_sparse=3, context_sparse_types=DTYPES, context_dense_shapes=[[2]] * 3,
    Nfeature_list_sparse=3, feature_list_sparse_types=DTYPES, Nfeature_list_dense=3,
    feature_list_dense_types=DTYPES, feature_list_dense_shapes=[[2, 1]] * 3)


def parse_sequences(g, rng, serialized, may_be_missing=True, **options):
    ragged = {f"{part}_ragged_{what}_types": types for part in ("context", "feature_list")
              for what, types in [("value", DTYPES), ("split", SPLITS)]}
    return g.check("ParseSequenceExampleV2", serialized, [], *[keys(kind) for kind in "sdrsdr"],
                   [may_be_missing] * 3, defaults(rng, (2,)),
                   **{**SEQUENCE_ATTRS, **ragged, **options})


def test_sequence_examples(g, rng):
    def same_but_for_unused_splits(stock, daemon):
        for i, (expected, actual) in enumerate(zip(stock, daemon, strict=True)):
            if i in (15, 16, 17, 36, 37, 38):
                assert (expected.dtype, expected.shape) == (actual.dtype, actual.shape)
            else:
                assert_same(expected, actual, exact=True)

    for size in [0, 1, 2, 3, 5, 8, 40]:
        batch = [sequence_example(rng) for _ in range(size)]
        parse_sequences(g, rng, batch, exact=True)
        parse_sequences(g, rng, sequence_example(rng), compare=same_but_for_unused_splits)
        g.check("ParseSequenceExample", batch, ["name"] * size, defaults(rng, (2,)),
                feature_list_dense_missing_assumed_empty=keys("d"), context_sparse_keys=keys("s"),
                context_dense_keys=keys("d"), feature_list_sparse_keys=keys("s"),
                feature_list_dense_keys=keys("d"), Ncontext_dense=3, **SEQUENCE_ATTRS)


def test_single_sequence_examples(g, rng):
    for _ in range(10):
        g.check("ParseSingleSequenceExample", sequence_example(rng), keys("d"),
                *[keys(kind) for kind in "sdsd"], defaults(rng, (2,)), "name", **SEQUENCE_ATTRS)


def test_bad_sequence_examples(g, rng):
    parse_sequences(g, rng, [b""], may_be_missing=False, **INVALID)
    for bad in [b"\x12\x05a", section(2, dict(s0=b"\x08")),
                section(2, dict(d0=field(1, feature(rng, STRING, 3)))),
                section(2, dict(d0=field(1, b""))), section(1, dict(d0=b"")),
                section(2, dict(r1=field(1, feature(rng, np.int64, 1)))),
                section(1, dict(s1=feature(rng, np.int64, 1)))]:
        parse_sequences(g, rng, [sequence_example(rng), bad], **INVALID)
    parse_sequences(g, rng, [[b""]], **INVALID)
    parse_sequences(g, rng, [b""], Nfeature_list_dense=2, **INVALID)
