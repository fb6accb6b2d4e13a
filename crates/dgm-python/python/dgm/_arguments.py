"""Checking arguments, so that an error names the one at fault."""

import datetime
import json
import math
import numbers
import os
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from dgm._native import Error

PathLike = str | os.PathLike[str]


def whole(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"`{name}` must be a whole number, not {value!r}")
    if not least <= int(value) < 2**64:
        raise Error(f"`{name}` is {value}, but must be at least {least}, and below 2**64")
    return int(value)


def optional_whole(name: str, value: Any, least: int = 1) -> int | None:
    return None if value is None else whole(name, value, least)


def optional_real(name: str, value: Any) -> float | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
        raise TypeError(f"`{name}` must be a number, not {value!r}")
    return None if value is None else float(value)


def seconds(value: Any) -> float | None:
    time = optional_real("time", value)
    if time is not None and not 1e-3 <= time <= 1e9:
        raise Error(f"`time` is {value}, but must be a number of seconds from 0.001 to 1e9")
    return time


def seed_or_fresh(seed: Any) -> int:
    return secrets.randbits(53) if seed is None else whole("seed", seed, 0)


def path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"`{name}` must be a path, not {type(value).__name__}")
    return os.path.expanduser(os.fsdecode(value))


def optional_path(name: str, value: Any) -> str | None:
    return None if value is None else path(name, value)


def optional_text(value: Any) -> str | None:
    return None if value is None else str(value)


def texts(values: Any) -> list[str]:
    """One value, or several."""
    if values is None:
        return []
    return (
        [str(value) for value in values]
        if isinstance(values, Iterable) and not isinstance(values, str)
        else [str(values)]
    )


def dimensions(value: Any) -> str | None:
    """`(28, 28)` as `28x28`."""
    return None if value is None else "x".join(texts(value))


def cell(value: Any) -> str:
    """A value as a table would hold it. `None` and NaN are a gap."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if value is None or isinstance(value, float) and math.isnan(value) or str(value) in ("<NA>", "NaT"):
        return ""
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def settings(given: Mapping[str, Any]) -> list[tuple[str, str]]:
    def text(name: str, value: Any) -> str:
        try:
            return value if isinstance(value, str) else json.dumps(value, default=lambda own: own.tolist())
        except AttributeError:
            raise TypeError(f"the setting `{name}` cannot be a {type(value).__name__}") from None

    return [(name, text(name, value)) for name, value in given.items()]
