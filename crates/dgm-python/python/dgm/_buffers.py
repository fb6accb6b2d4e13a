"""Columns as plain buffers, named by the format strings of Arrow's C interface."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_NUMBERS = dict(
    zip("bcCsSiIlLefg", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"], strict=True)
)
_FORMATS = {np.dtype(code): format for format, code in _NUMBERS.items()}
_UNITS = {"s": "s", "m": "ms", "u": "us", "n": "ns"}


class Column(NamedTuple):
    """`values` are strings or bytes, and are codes if there are `categories`. `gaps` has a byte for each row."""

    format: str
    rows: int
    values: Any
    gaps: Any = None
    categories: Any = None
    ordered: bool = False
    dtype: str | None = None


def _bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array).view(np.uint8)


def column(array: NDArray[Any], gaps: NDArray[np.bool_] | None = None, zone: str = "") -> Column:
    """For an array of numbers, times or strings. One of anything else is marked as nested."""
    array = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind in "UT":
        return Column("U", len(array), array.tolist())
    if array.dtype.kind in "mM":
        unit = np.datetime_data(array.dtype)[0]
        array = array if unit in _UNITS.values() else array.astype(f"{array.dtype.kind}8[s]")
        letter = unit[0] if unit in _UNITS.values() else "s"
        format, gaps = f"ts{letter}:{zone}" if array.dtype.kind == "M" else f"tD{letter}", np.isnat(array)
    else:
        format = _FORMATS.get(array.dtype, "+s")
    return Column(format, len(array), None if format == "+s" else _bytes(array), None if gaps is None else _bytes(gaps))


def gaps_of(column: Column) -> NDArray[np.bool_]:
    return np.zeros(column.rows, bool) if column.gaps is None else np.frombuffer(column.gaps, bool)


def array_of(column: Column) -> NDArray[Any]:
    """The values, or the codes. A gap is `None`, NaN or NaT; among integers and booleans only `gaps_of` shows it."""
    format = column.format
    if column.values is None or isinstance(column.values, list):
        texts = np.empty(column.rows, object)
        texts[:] = column.values
        return texts
    array: NDArray[Any]
    if format in _NUMBERS:
        array = np.frombuffer(column.values, _NUMBERS[format])
    elif format.startswith("d:"):
        _, scale, *bits = (int(field) for field in format[2:].split(","))
        if bits and bits[0] < 128:
            array = np.frombuffer(column.values, f"i{bits[0] // 8}") / 10.0**scale
        else:
            low, high = np.frombuffer(column.values, np.int64).reshape(-1, 2).T
            array = (low + (high + (low < 0)) * 2.0**64) / 10.0**scale
    else:
        ticks = np.frombuffer(column.values, np.int32 if format in ("tdD", "tts", "ttm") else np.int64)
        array = ticks.astype(f"{'M' if format[1] in 'ds' else 'm'}8[{_UNITS.get(format[2], 'D')}]")
    if column.gaps is not None and array.dtype.kind in "fmM":
        array[gaps_of(column)] = np.nan if array.dtype.kind == "f" else array.dtype.type("NaT")
    return array
