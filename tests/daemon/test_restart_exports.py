"""The exports that an eager client holds cost a restart no copy, and keep their values."""

import pytest

from eager_wire import FLOAT, Context, floats, handle, op
from outages import keeping

ROWS = 1 << 19
INT64 = dict(type="DT_INT64")
TABLE, KEYS, OLD_VALUES, EXPORT = 1, 2, 3, 5
EXPORTED = dict(remote_handle=handle(EXPORT, 1))


def number(value):
    return dict(tensor=dict(dtype="DT_INT64", int64_val=[value]))


def text(value, *shape):
    return dict(tensor=dict(dtype="DT_STRING", string_val=[str(value).encode()],
                            tensor_shape=dict(dim=[dict(size=size) for size in shape])))


def export_then_change(context):
    few = dict(dtype="DT_INT64", tensor_shape=dict(dim=[dict(size=2)]), int64_val=[7, ROWS - 1])
    context.enqueue(
        op(TABLE, "MutableHashTableV2", key_dtype=INT64, value_dtype=FLOAT),
        op(KEYS, "Range", number(0), number(ROWS), number(1), Tidx=INT64),
        op(OLD_VALUES, "Cast", KEYS, SrcT=INT64, DstT=FLOAT),
        op(4, "LookupTableInsertV2", TABLE, KEYS, OLD_VALUES, Tin=INT64, Tout=FLOAT),
        op(EXPORT, "LookupTableExportV2", TABLE, Tkeys=INT64, Tvalues=FLOAT),
        op(6, "LookupTableInsertV2", TABLE, dict(tensor=few), dict(tensor=floats([-1, -2])),
           Tin=INT64, Tout=FLOAT))


def save(context, prefix):
    context.enqueue(op(7, "SaveV2", text(prefix), text("values", 1), text("", 1), EXPORTED,
                       dtypes=dict(list=dict(type=["DT_FLOAT"]))))


def check(context):
    context.enqueue(op(8, "LookupTableInsertV2", TABLE, number(9), dict(tensor=floats(-3)),
                       Tin=INT64, Tout=FLOAT))
    assert sorted(context.value(EXPORT, 1)) == list(range(ROWS))


@pytest.mark.parametrize("is_saved", [False, True])
def test_over_a_restart(start, tmp_path, is_saved):
    task = start()
    context = Context(task.worker)
    export_then_change(context)
    if is_saved:
        save(context, tmp_path / "temporary")
        (tmp_path / "temporary.data-00000-of-00001").rename(tmp_path / "renamed")
    for _ in range(2):
        copied = task.ask("restart")["copied_bytes"]
        assert task.is_sanitized() or copied < ROWS
    check(context)
    task.stop()


@pytest.mark.parametrize("checkpoint", ["stays", "is deleted before", "is deleted meanwhile"])
def test_over_a_stop(start, tmp_path, checkpoint):
    settings, data = keeping(tmp_path / "last"), tmp_path / "saved.data-00000-of-00001"
    task = start(settings)
    context = Context(task.worker)
    export_then_change(context)
    save(context, tmp_path / "saved")
    if checkpoint == "is deleted before":
        data.unlink()
    task.stop()
    if checkpoint == "is deleted meanwhile":
        data.unlink()
    task.restart(settings)
    context.worker = task.worker

    if checkpoint == "is deleted meanwhile":
        assert data.name in context.refusal(op(9, "Neg", EXPORTED, T=FLOAT))
    else:
        check(context)
    task.stop()
