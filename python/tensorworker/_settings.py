"""Python's values as the text of a tensorworker.conf. Only the daemon knows what they may be."""

from __future__ import annotations

import datetime
import numbers
import os
import re
from typing import Mapping, Sequence, Union

Value = Union[None, bool, int, float, str, "os.PathLike[str]", datetime.timedelta,
              Sequence[object], Mapping[str, object]]


def with_defaults(settings: Mapping[str, object],
                  defaults: Mapping[str, object]) -> dict[str, object]:
    """`defaults` has names such as "server.listen"."""
    merged = dict(settings)
    for name, value in defaults.items():
        group, member = name.split(".")
        given = merged.get(group) or {}
        if isinstance(given, Mapping) and given.get(member) is None:
            merged[group] = {**given, member: value}
    return merged


def render(group: Mapping[str, object], prefix: str = "") -> str:
    """A setting whose value is None is left out."""
    for name in group:
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
            raise ValueError(f"{prefix}{name!r} cannot name a setting; "
                             "groups are dicts, as in storage={'roots': [...]}")
    return "".join(f"{name} = {_value(value, prefix + name)};\n"
                   for name, value in group.items() if value is not None)


def _value(value: object, name: str) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime.timedelta):
        return _quoted(f"{value // datetime.timedelta(microseconds=1)}us", name)
    if isinstance(value, float) and value.is_integer():  # Such as 8e9 bytes.
        value = int(value)
    if isinstance(value, (str, numbers.Real)):  # The daemon reads a number in quotes as one.
        return _quoted(str(value), name)
    if isinstance(value, (bytes, os.PathLike)):
        return _quoted(os.fsdecode(value), name)
    if isinstance(value, Mapping):
        return "{\n" + render(value, name + ".") + "}"
    if isinstance(value, Sequence):
        return "(" + ", ".join(_value(item, name) for item in value) + ")"
    raise TypeError(f"{name}: a setting cannot be a {type(value).__name__}")


def _quoted(text: str, name: str) -> str:
    if "\0" in text:
        raise ValueError(f"{name}: the text has a NUL character")
    return '"' + re.sub(r'["\\\x01-\x1f]', lambda found: f"\\x{ord(found[0]):02x}", text) + '"'
