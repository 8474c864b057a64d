"""String ops, hashes, formatting, printing and summaries."""

import itertools
import time

import numpy as np

import schema
from harness import (ALL_DTYPES, COMPLEX, FLOATS, INDICES, INTEGERS, REALS, STRING, shapes, values)

INVALID = "INVALID_ARGUMENT"
PHRASES = [b"", b" ", b"a", b"  two  words\t\n", b"a,b,,c,", b",", b"x<>y<><>z<", b"Nul\0in It",
           "Żółw ÉTÉ straße ΟΔΟΣ 😀".encode(), b"\x0b\x0c\rA\x1c", b"q\"'\\\x7f\x01"]


def strings(items, shape=-1):
    return np.array([x.encode() if isinstance(x, str) else x for x in items], STRING).reshape(shape)


def every_length(rng):
    """The hashes take another path every few lengths, up to beyond 256."""
    return strings([rng.bytes(length) for length in [*range(140), 255, 256, 257, 300, 1000]])


def test_hash_buckets(g, rng):
    keyed = dict(key=[-3, 2**62 + 1])
    for op, attrs in [("StringToHashBucket", {}), ("StringToHashBucketFast", {}),
                      ("StringToHashBucketStrong", keyed)]:
        for buckets in (1, 1000, 2**63 - 1):
            g.check(op, every_length(rng), num_buckets=buckets, **attrs)
        for shape in [(), (0,), (2, 3)]:
            g.check(op, values(rng, STRING, shape), num_buckets=7, **attrs)
        g.check(op, "a", num_buckets=0, fails=INVALID, **attrs)
    g.check("StringToHashBucketStrong", "a", num_buckets=2, key=[1], fails=INVALID)


def test_fingerprint(g, rng):
    for dtype, shape in itertools.product(ALL_DTYPES, [(3,), (4, 1), (2, 3, 11), (0, 2)]):
        g.check("Fingerprint", values(rng, dtype, shape), "farmhash64")
    g.check("Fingerprint", np.zeros((2, 0), np.int32), "farmhash64")
    g.check("Fingerprint", 1, "farmhash64", fails=INVALID)
    g.check("Fingerprint", [1], "md5", fails=INVALID)


def sparse_column(rng, dtype, batch):
    counts = rng.integers(0, 4, batch)
    indices = np.array([(row, at) for row in range(batch) for at in range(counts[row])], np.int64)
    return (indices.reshape(-1, 2), values(rng, dtype, counts.sum(), -2**62, 2**62),
            np.array([batch, 3], np.int64))


def test_crosses(g, rng):
    for sparse_types, dense_types in [([STRING, np.int64], [np.int64, STRING]), ([STRING], []),
                                      ([], [STRING, STRING]), ([np.int64, STRING], [STRING])]:
        sparse = [sparse_column(rng, dtype, 9) for dtype in sparse_types]
        dense = [values(rng, dtype, (9, 2), -2**62, 2**62) for dtype in dense_types]
        columns = [[column[part] for column in sparse] for part in range(3)] + [dense]
        for buckets in (0, 1000):
            g.check("SparseCross", *columns, hashed_output=True, num_buckets=buckets,
                    hash_key=0xDECAFCAFFE, out_type=np.int64, internal_type=np.int64)
            g.check("SparseCrossHashed", *columns, buckets, False, [1, 2])
        g.check("SparseCross", *columns, hashed_output=False, num_buckets=0, hash_key=0,
                out_type=STRING, internal_type=np.int64 if np.int64 in sparse_types else STRING)
        g.check("SparseCrossV2", *columns, "+")
        if np.int64 not in dense_types:  # Stock takes such a feature for an address.
            g.check("SparseCrossHashed", *columns, 0, True, [5, -6])


def test_bad_crosses(g):
    index, shape, word = np.array([[1, 0]]), np.array([2, 1]), strings(["a"])
    g.check("SparseCrossV2", [index], [word], [shape], [strings("abc", (3, 1))], "", fails=INVALID)
    g.check("SparseCrossV2", [index], [strings("ab")], [shape], [], "", fails=INVALID)
    g.check("SparseCrossV2", [], [], [], [word], "", fails=INVALID)
    g.check("SparseCrossV2", [index * 5], [word], [shape], [], "", fails=INVALID, daemon_only=True)
    g.check("SparseCrossV2", [], [], [], [np.zeros((1, 300), np.int64)] * 9, "", fails=INVALID,
            daemon_only=True)
    vast = g.check("SparseCrossV2", [index], [word], [shape << 50], [], "", daemon_only=True)
    assert list(vast[2]) == [2**51, 1]


def test_as_string(g, rng):
    for dtype in ALL_DTYPES:
        x = values(rng, dtype, 24, special=True)
        x = np.array([s.replace(b"\0", b"") for s in x], STRING) if dtype == STRING else x
        g.check("AsString", x)
        g.check("AsString", x[0])
        for fill in ("", "0", "-", "+", " "):
            g.check("AsString", x, width=9, fill=fill)
        if dtype in FLOATS + COMPLEX:
            g.check("AsString", x, precision=2, width=3, fill="#")
            g.check("AsString", x, scientific=True, precision=0)
            g.check("AsString", x, shortest=True)
    g.check("AsString", np.zeros((0, 2), np.float32))
    for attrs in [dict(precision=1), dict(scientific=True), dict(fill="n"), dict(fill="00")]:
        g.check("AsString", 1, fails=INVALID, **attrs)
    g.check("AsString", 1.0, scientific=True, shortest=True, fails=INVALID)
    g.check("AsString", 1.0, width=2**31 - 1, fails=INVALID, daemon_only=True)


def test_string_to_number(g):
    integers = ["0", "-0", " 12 ", "\t-7\n", "007", "+5", "", " ", "-", "1 2", "1.0", "0x10", "1\0",
                *(str(sign * 2**bits + step) for sign in (1, -1) for bits in (31, 32, 63, 64)
                  for step in (-1, 0))]
    reals = ["1", " -2.5e3 ", ".5", "5.", "+1", "1e400", "-1e-400", "inf", "-INF", "nan", "0x1A",
             "0.1", "16777217", "1e", "", "e5", "1,5", "1f", "--1", "3.4028235e38", "1e-45"]
    for dtype in [np.int32, np.int64, np.uint32, np.uint64, np.float32, np.float64]:
        for text in reals if dtype in FLOATS else integers:
            g.check("StringToNumber", text, out_type=dtype, may_fail=True, exact=True)
    g.check("StringToNumber", strings("123456", (2, 3)))
    g.check("StringToNumber", strings([]))
    g.check("StringToNumber", "one", fails=INVALID, message='"one"')


def test_join(g, rng):
    for shape in shapes(rng):
        a, b = values(rng, STRING, shape), values(rng, STRING, shape)
        g.check("StringJoin", ["<", a, b], separator=", ")
        g.check("StringJoin", [a])
        for count in range(len(shape) + 1):
            axes = rng.permutation(len(shape))[:count] - rng.integers(0, 2, count) * len(shape)
            g.check("ReduceJoin", a, axes.astype(np.int32), separator="|", keep_dims=count % 2 == 1)
    g.check("StringJoin", [strings("ab"), strings("abc")], fails=INVALID)
    g.check("ReduceJoin", strings("ab"), 0)
    g.check("ReduceJoin", strings("ab"), [1], fails="OUT_OF_RANGE", message="dimension 1")
    g.check("ReduceJoin", strings("ab"), [0, -1], fails=INVALID, message="Duplicate reduction")


def test_split(g):
    for separator in ["", " ", ",", "<>", ", "]:
        for skip_empty in (True, False):
            g.check("StringSplit", strings(PHRASES), separator, skip_empty=skip_empty)
        for maxsplit in (-1, 0, 1, 2):
            g.check("StringSplitV2", strings(PHRASES), separator, maxsplit=maxsplit)
    for op in ("StringSplit", "StringSplitV2"):
        g.check(op, strings([]), " ")
        g.check(op, "a b", " ", fails=INVALID)
        g.check(op, strings("a"), strings("ab"), fails=INVALID)


def test_length_case_and_strip(g, rng):
    for x in (strings(PHRASES), values(rng, STRING, (4, 5)), strings([]), "Abc"):
        for op in ("StringLength", "StringLower", "StringUpper", "StringStrip"):
            g.check(op, x)
        g.check("StringLength", x, unit="UTF8_CHAR")
    for op in ("StringLower", "StringUpper"):
        g.check(op, strings([x for x in PHRASES if b"\0" not in x]), encoding="utf-8")
        g.check(op, "a", encoding="latin-1", fails=INVALID)


def test_substr(g):
    words = strings(["żółw", "abcd", "a😀b😀", "longer one"])
    for unit, dtype in zip(("BYTE", "UTF8_CHAR"), INDICES):
        for position, length in itertools.product((-5, -4, -1, 0, 2, 4, 5), (0, 2, 99)):
            g.check("Substr", words, dtype(position), dtype(length), unit=unit, may_fail=True)
        g.check("Substr", words, 1, -1, unit=unit)
        g.check("Substr", words, [0, 1, 2, 3], [3, 2, 1, 0], unit=unit)
        g.check("Substr", words.reshape(2, 2), [0, -2], [1, 5], unit=unit)
        g.check("Substr", words.reshape(4, 1), [[0, 1, 2]], [[1, 2, 3]], unit=unit)
        g.check("Substr", "abcd", [0, 1], [2, 2], unit=unit)
        g.check("Substr", words, np.int64(-2**63), np.int64(2**63 - 1), unit=unit, fails=INVALID,
                daemon_only=True)
    g.check("Substr", words, [0, 1], [1, 1], fails=INVALID)
    g.check("Substr", words, 0, [1], fails=INVALID)


def test_regular_expressions(g):
    texts = strings(PHRASES + [b"s3://bucket/x", b"ab\n", b"aab", b"baaac", b"a\xffab\xff"])
    for pattern in ["^s3://.*", "", "a*", "a|aab", "(a+)(b)?", r"\w+$", r"[^ ]+", "(?i)ż.*",
                    r"\pL+", r"^.", r"[[:punct:]]", r"(?P<first>\w)\b", "(?s)a.*?", r"\C", r"a\z",
                    r"\s", r"\p{Greek}|a{,2}", r"(?U)a+"]:
        g.check("StaticRegexFullMatch", texts, pattern=pattern)
        g.check("RegexFullMatch", texts, pattern)
        for rewrite in ["", r"<\0\\>", r"\1\1", r"x\ny", "x\\"]:
            g.check("StaticRegexReplace", texts, pattern=pattern, rewrite=rewrite)
            g.check("RegexReplace", texts, pattern, rewrite, replace_global=False)
    g.check("RegexReplace", "ab", "(a)|(b)", r"[\2\1]")
    g.check("RegexFullMatch", strings([]), "a")
    g.check("StaticRegexFullMatch", "a", pattern="(", fails=INVALID)
    g.check("RegexReplace", "a", "[", "", fails=INVALID)
    g.check("RegexFullMatch", "a", strings("ab"), fails=INVALID)


def test_a_pattern_takes_linear_time(g):
    g.check("RegexFullMatch", "a" * 64 + "!", "(a|aa)+")
    g.check("RegexReplace", "a" * 100_000, "a*[bc]", "")


def test_only_re2s_dialect_is_read(g):
    for pattern in [r"(a)\1", "a(?=b)", "a++", "a{1001}"]:
        g.check("RegexFullMatch", "a", pattern, fails=INVALID)
    g.check("RegexFullMatch", "a", "(?:)" * 300_000, fails=INVALID, daemon_only=True)


def test_string_format(g, rng):
    for dtype in REALS + [np.bool_]:
        g.check("StringFormat", [values(rng, dtype, 30, special=True)], summarize=-1)
    for shape, summarize in itertools.product(shapes(rng) + [(9, 8, 7)], (-1, 0, 1, 3)):
        g.check("StringFormat", [values(rng, np.int32, shape)], summarize=summarize)
    g.check("StringFormat", [strings(PHRASES), 0.1, np.complex64(1)], template="{} or {}{}.",
            placeholder="{}", summarize=-1)
    g.check("StringFormat", [], template="plain")
    g.check("StringFormat", [1, 2], fails=INVALID)
    g.check("StringFormat", [], fails=INVALID)


def test_assert(g):
    g.check("Assert", True, ["unseen"])
    g.check("Assert", [True], [1], fails=INVALID)
    data = ["x is\n", np.arange(6).reshape(2, 3), [0.5, 2.0]]
    for summarize, text in [(2, "[[0 1...]...] [0.5 2]"), (3, "[[0 1 2]...] [0.5 2]"),
                            (-1, "[[0 1 2][3 4 5]] [0.5 2]")]:
        g.check("Assert", False, data, summarize=summarize, fails=INVALID,
                message=r"assertion failed: [x is\n] " + text)


def test_print(g):
    twice = g.op("Print", [1.5], [[7, 8, 9, 10], "word"], message="marker ", first_n=2)
    for _ in range(3):
        g.run(twice)
    g.check("PrintV2", "second marker", output_stream="log(warning)")
    g.check("PrintV2", strings("ab"), fails=INVALID)
    g.check("PrintV2", "a", output_stream="printer", fails=INVALID)
    log = g.servers.daemon.cluster.log_tail("ps", 0)
    assert log.count("marker [7 8 9...][word]") == 2 and "second marker" in log

    path = g.scratch / "printed"
    g.check("PrintV2", "line", output_stream=f"file://{path}", end=";")
    assert path.read_text() == "line;line;"


def test_timestamp(g):
    before = time.time()
    now, = g.check("Timestamp", atol=600, rtol=0)
    assert before <= now <= time.time()


def same_summaries(stock, ours):
    summary = schema.message("tensorflow.Summary")
    assert summary.FromString(ours[0].item()) == summary.FromString(stock[0].item())


def test_summaries(g, rng):
    same = dict(compare=same_summaries)
    for dtype in REALS:
        g.check("ScalarSummary", strings("abc"), values(rng, dtype, 3), **same)
        g.check("HistogramSummary", "spread", values(rng, dtype, (20, 5)), **same)
    for x in ([], [0.0, -0.0, 1e-12, -1e-12, 1.1e-12, 1e-30], [1e30, -1e30, 9.9e19]):
        g.check("HistogramSummary", "edges", np.array(x, np.float64), **same)
    g.check("HistogramSummary", "bad", [1.0, np.nan], fails=INVALID, message="Nan")
    g.check("HistogramSummary", "bad", [np.inf], fails=INVALID)
    g.check("ScalarSummary", strings("ab"), 1.0, fails=INVALID)

    metadata = schema.message("tensorflow.SummaryMetadata")(display_name="x").SerializeToString()
    for dtype, shape in itertools.product([np.float32, STRING, INTEGERS[0]], [(), (2, 3)]):
        g.check("TensorSummary", values(rng, dtype, shape), **same)
        g.check("TensorSummaryV2", "tag", values(rng, dtype, shape), metadata, **same)

    loss, rate = g.op("ScalarSummary", "loss", 1.5), g.op("ScalarSummary", "rate", 0)
    untagged = g.op("TensorSummary", [1])
    g.check("MergeSummary", [loss, untagged, rate, untagged, ""], **same)
    g.check("MergeSummary", [loss, rate, loss], fails=INVALID, message="loss")
    g.check("MergeSummary", [b"\x0a\x7f"], fails=INVALID)
