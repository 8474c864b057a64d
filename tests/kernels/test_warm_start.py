"""The ops that load a matrix under a changed vocabulary."""

import numpy as np


def vocabulary(g, name, words):
    path = g.scratch / name
    path.write_text("".join(f"{word}\n" for word in words))
    return str(path)


def test_vocabulary_remapping(g):
    new, old = vocabulary(g, "new", "dxbayd"), vocabulary(g, "old", ["a", "b\r", "c", "d"])
    for offset, count in [(0, 6), (2, 3), (6, 0)]:
        for old_size in (-1, 2, 4):
            g.check("GenerateVocabRemapping", new, old, new_vocab_offset=offset,
                    num_new_vocab=count, old_vocab_size=old_size)
    for files, count in [((new, old), 7), ((old, new), 1), ((new, ""), 1), (([new], old), 1),
                         ((new, old + "x"), 1), ((new, vocabulary(g, "gap", ["a", "", "b"])), 1)]:
        g.check("GenerateVocabRemapping", *files, new_vocab_offset=0, num_new_vocab=count,
                fails=True)
    g.check("GenerateVocabRemapping", new, old, new_vocab_offset=0, num_new_vocab=1,
            old_vocab_size=5, fails="INVALID_ARGUMENT")


def test_load_and_remap(g, rng):
    def load(rows, columns, fillers, name="matrix", **options):
        shape = {"num_rows": len(rows), "num_cols": len(columns) or 3, **options}
        g.check("LoadAndRemapMatrix", prefix, name, rows, columns,
                np.arange(fillers, dtype=np.float32), **shape)

    prefix, matrix = g.const(g.path("old")), rng.normal(size=(5, 3)).astype(np.float32)
    g.run(targets=[g.op("SaveV2", prefix, ["matrix", "row", "wide"], [""] * 3,
                        [matrix, matrix[0], matrix.astype(np.float64)])])
    load([4, 0, 2], [], 0)
    load([4, -1, 2, -1], [], 6, max_rows_in_memory=1)
    load([1, -1, 3], [2, -1, 0, 1], 6)
    load([], [], 0)
    for name in ("absent", "row", "wide"):
        load([0], [], 0, name, fails=True)
    for fillers in (2, 4):
        load([-1], [], fillers, fails="INVALID_ARGUMENT")
    load([0], [], 0, num_rows=2, fails="INVALID_ARGUMENT")
    load([0], [], 0, num_cols=2, fails="INVALID_ARGUMENT")
    load([0], [0], 0, num_cols=2, fails="INVALID_ARGUMENT")
    load([5], [], 0, daemon_only=True, fails="INVALID_ARGUMENT")
    load([0], [3], 0, daemon_only=True, fails="INVALID_ARGUMENT")
