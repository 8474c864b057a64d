"""DecodeCSV."""

import numpy as np

DEFAULTS = [np.int32([7]), np.int64(8), np.float32([0.5]), np.float64([]), ["none"]]


def test_columns_of_every_dtype(g):
    records = ['1, 2 ,3.5,1e300,"a,""b"""', ",,,-inf,", 'NA,"5",nan,0,NA', '"",-9,1e-3,2,""']
    for shape in [(4,), (2, 2)]:
        g.check("DecodeCSV", np.reshape(records, shape).tolist(), DEFAULTS, na_value="NA")
    g.check("DecodeCSV", records[0], DEFAULTS)
    g.check("DecodeCSV", [], DEFAULTS)


def test_bad_records(g):
    for record in ["", "1,2,3,4", "1,2,3,4,5,6", "1,2,3,,5", "x,2,3,4,5", "3000000000,2,3,4,5",
                   '1,2,3,4,"a', '1,2,3,4,a"', '1,2,3,4,"a"b"', "1,2,3,4,a\nb"]:
        g.check("DecodeCSV", record, DEFAULTS, fails="INVALID_ARGUMENT")


def test_dialects(g, rng):
    pieces = ["a", "", "b c", '"d;e"', '"f""g"', '""', 'h"']
    for _ in range(150):
        record = ";".join(rng.choice(pieces, rng.integers(1, 5)))
        g.check("DecodeCSV", record, [["x"], ["y"]], field_delim=";", may_fail=True,
                use_quote_delim=rng.random() < 0.7, select_cols=[[], [0, 2]][rng.integers(2)])


def test_bad_attributes(g):
    for attrs in [dict(field_delim=""), dict(field_delim=",,"), dict(select_cols=[0]),
                  dict(select_cols=[1, 0]), dict(select_cols=[-1, 0])]:
        g.check("DecodeCSV", "1,2", [[0], [0]], fails="INVALID_ARGUMENT", **attrs)
    for default in ([1, 2], [[1]]):
        g.check("DecodeCSV", "1", [default], fails="INVALID_ARGUMENT")
