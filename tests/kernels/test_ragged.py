"""Ragged tensors."""

import numpy as np

from harness import ALL_DTYPES, INDICES, NUMBERS, STRING, VARIANT, PerServer, values

INVALID = dict(fails="INVALID_ARGUMENT")
BAD_SPLITS = [[], [1, 3], [0, 2, 1, 3], [0, 4], [-1, 3]]


def ragged(rng, rank, dtype=np.int32, inner=(), index=np.int64, rows=4):
    splits = []
    for _ in range(rank):
        splits.append(np.cumsum([0, *rng.integers(0, 4, rows)]).astype(index))
        rows = splits[-1][-1]
    return splits, values(rng, dtype, (rows, *inner))


def samples(rng):
    for dtype in ALL_DTYPES:
        yield ragged(rng, 1, dtype)
    for rank in (1, 2, 3):
        for inner in [(), (2,), (2, 3), (0,)]:
            for index in INDICES:
                yield ragged(rng, rank, np.float32, inner, index)
        yield ragged(rng, rank, STRING, rows=0)


def test_to_tensor(g, rng):
    for splits, flat in samples(rng):
        row_ids = [np.repeat(np.arange(len(s) - 1), np.diff(s)).astype(s.dtype) for s in splits]
        size = splits[0].dtype.type(len(splits[0]) - 1)
        cropped = [*rng.integers(-1, 6, len(splits) + 1), *flat.shape[1:]]
        broadcast = flat.shape[1:] if flat.ndim < 3 else (2, 1)
        for shape, filler in [(-1, ()), (cropped, broadcast)]:
            arguments = np.int64(shape), flat, values(rng, flat.dtype, filler)
            g.check("RaggedTensorToTensor", *arguments, splits,
                    row_partition_types=["ROW_SPLITS"] * len(splits))
            g.check("RaggedTensorToTensor", *arguments, [size, *row_ids],
                    row_partition_types=["FIRST_DIM_SIZE"] + ["VALUE_ROWIDS"] * len(splits))


def test_to_tensor_refuses(g):
    def refused(shape=-1, filler=0, partitions=([0, 1, 3],), types=("ROW_SPLITS",), **options):
        g.check("RaggedTensorToTensor", shape, np.ones((3, 2), np.int32), filler, partitions,
                row_partition_types=types, **INVALID, **options)

    for shape in (3, [2, 2], [2, 2, 3], [-2, 2, 2]):
        refused(shape=shape)
    for filler in ([1, 2, 3], [[1]]):
        refused(filler=filler)
    for types in (["VALUE_ROWIDS"], ["ROW_LENGTHS"], ["nonsense"]):
        refused(types=types)
    for types in (["FIRST_DIM_SIZE"], [], ["ROW_SPLITS"] * 2):
        refused(types=types, daemon_only=True)
    refused(partitions=[2, [0, 1, 2]], types=["FIRST_DIM_SIZE", "VALUE_ROWIDS"])
    for splits in BAD_SPLITS:
        refused(partitions=[np.int32(splits)], daemon_only=True)


def test_to_sparse(g, rng):
    for splits, flat in samples(rng):
        g.check("RaggedTensorToSparse", splits, flat)
    for splits in BAD_SPLITS:
        g.check("RaggedTensorToSparse", [np.int64(splits)], [1, 2, 3], **INVALID)


def test_gather(g, rng):
    for splits, flat in samples(rng):
        rows = len(splits[0]) - 1
        for shape in [(), (5,), (2, 0), (2, 1, 3)] if rows else [(0,)]:
            g.check("RaggedGather", splits, flat, rng.integers(0, max(rows, 1), shape),
                    OUTPUT_RAGGED_RANK=len(splits) + len(shape) - 1)
    g.check("RaggedGather", [np.int64([1, 2])], [1, 2, 3], [0], OUTPUT_RAGGED_RANK=1)
    for splits, index in [([0, 3], 1), ([0, 3], -1), ([0, 4], 0), ([2, 1], 0), ([-1, 1], 0)]:
        g.check("RaggedGather", [np.int64(splits)], [1, 2, 3], [index], OUTPUT_RAGGED_RANK=1,
                **INVALID)
    g.check("RaggedGather", [np.int64([0, 1])], [1], [0], OUTPUT_RAGGED_RANK=2, daemon_only=True,
            **INVALID)


def test_range(g, rng):
    for dtype in (np.int32, np.int64, np.float32, np.float64):
        starts, limits = rng.uniform(-20, 20, (2, 30)).astype(dtype)
        deltas = (rng.uniform(1, 4, 30) * rng.choice([-1, 1], 30)).astype(dtype)
        for index in INDICES:
            g.check("RaggedRange", starts, limits, deltas, Tsplits=index, exact=True)
        g.check("RaggedRange", dtype(1), limits, dtype(2))
        g.check("RaggedRange", dtype(1), dtype(5), dtype(2))
        g.check("RaggedRange", dtype([]), dtype(5), dtype(0))
    g.check("RaggedRange", np.int64(1 - 2**63), np.int64(2**63 - 1), np.int64(2**62))
    for arguments in [(0, 1, 0), ([0], [1, 2], 1), ([[0]], 1, 1), (0.0, np.nan, 1.0),
                      (0.0, 1e30, 1.0), (0, [2**31 - 1] * 2, 1)]:
        g.check("RaggedRange", *arguments, Tsplits=np.int32, **INVALID)


def test_fill_empty_rows(g, rng):
    for dtype in ALL_DTYPES:
        for row_ids, rows in [([0, 0, 3], 5), ([2, 0, 2, 1], 3), ([0, 1], 2), ([], 2)]:
            g.check("RaggedFillEmptyRows", row_ids, values(rng, dtype, (len(row_ids),)), rows,
                    values(rng, dtype, ()))
    # Without rows, stock's row ids are a matrix.
    outputs = g.check("RaggedFillEmptyRows", [], np.int32([]), 0, 0, daemon_only=True)
    assert [output.shape for output in outputs] == [(0,)] * 4
    for arguments in [([2], [1], 2, 0), ([-1], [1], 2, 0), ([0], [1, 2], 2, 0), ([0], [1], [2], 0),
                      ([0], [1], 2, [0]), ([0], [1], 0, 0)]:
        g.check("RaggedFillEmptyRows", *arguments, **INVALID)


def test_fill_empty_rows_grad(g, rng):
    for dtype in NUMBERS:
        for places in ([3, 0, 1], []):
            g.check("RaggedFillEmptyRowsGrad", places, values(rng, dtype, (4,)))
    for places in ([2], [-1], [[0]]):
        g.check("RaggedFillEmptyRowsGrad", places, [1.0, 2.0], **INVALID)


def test_cross(g, rng):
    def cross(order, hashed, rows=4, index=np.int64, **options):
        splits, flat = zip(*[ragged(rng, 1, dtype, index=index, rows=4)
                             for dtype in (STRING, np.int64)])
        g.check("RaggedCross", flat, [s[0] for s in splits], [[[0, 0], [2, 0], [2, 1]]],
                [["a", "b", "c"]], [[4, 2]], [values(rng, np.int64, (rows, 2))],
                input_order=order, hashed_output=hashed, num_buckets=rng.choice([0, 100]),
                hash_key=77, out_values_type=np.int64 if hashed else STRING,
                out_row_splits_type=index, **options)

    for _ in range(10):
        for index in INDICES:
            for hashed in (False, True):
                cross("".join(rng.permutation(list("RRSD"))), hashed, index=index)
    for order in ("RRS", "RRRD", "RRSX"):
        cross(order, False, **INVALID)
    cross("RRSD", False, rows=3, **INVALID)


def unwrap(g, variants, flat, rank, index=np.int64, input_rank=-1):
    return g.op("RaggedTensorFromVariant", variants, input_ragged_rank=input_rank,
                output_ragged_rank=rank, Tvalues=flat.dtype, Tsplits=index)


def test_variants_pass_between_the_servers(g, rng):
    def swap(stock, daemon):
        serialized.append(PerServer(stock=daemon[0], daemon=stock[0]))

    for splits, flat in samples(rng):
        for batched in (False, True):
            serialized = []
            variants = g.op("RaggedTensorToVariant", splits, flat, batched_input=batched)
            if g.run(unwrap(g, variants, flat, len(splits), splits[0].dtype)) is None:
                continue
            g.check("SerializeTensor", variants, compare=swap)
            foreign = g.op("ParseTensor", serialized[0], out_type=VARIANT)
            g.run(unwrap(g, foreign, flat, len(splits), splits[0].dtype))


def test_variants_of_other_ranks(g, rng):
    splits, flat = ragged(rng, 2, rows=6)
    rows = g.op("RaggedTensorToVariant", splits, flat, batched_input=True)
    g.run(unwrap(g, g.op("Reshape", rows, [2, 3]), flat, 3, input_rank=1))
    dense = values(rng, np.float32, (3, 2))
    for batched, rank in [(False, 0), (True, 0), (True, 1)]:
        variants = g.op("RaggedTensorToVariant", [], dense, batched_input=batched)
        g.run(unwrap(g, variants, dense, rank))
    for bad in [unwrap(g, rows, dense, 2), unwrap(g, rows, flat, 2, np.int32),
                unwrap(g, rows, flat, 3), unwrap(g, rows, flat, 2, input_rank=2),
                unwrap(g, g.op("OptionalNone"), flat, 0)]:
        g.run(bad, **INVALID)
    for bad in BAD_SPLITS:
        g.check("RaggedTensorToVariant", [np.int64(bad)], [1, 2, 3], batched_input=True, **INVALID)


def test_variant_gradients(g, rng):
    splits, flat = ragged(rng, 1, np.float32, (2,))
    for batched in (False, True):
        variants = g.op("RaggedTensorToVariant", splits, flat, batched_input=batched)
        g.check("RaggedTensorToVariantGradient", variants, splits[0], flat.shape,
                Tvalues=np.float32)
    g.check("RaggedTensorToVariantGradient", g.empty(VARIANT, [4]), splits[0], flat.shape,
            Tvalues=np.float32)
    for shape in ([len(flat) + 1, 2], [0, 2], [-1]):
        g.check("RaggedTensorToVariantGradient", variants, splits[0], shape, Tvalues=np.float32,
                daemon_only=True, **INVALID)
