"""Showing how a job goes, and what it has to say."""

import os
import sys
import time
import warnings
from typing import Self, TextIO

from dgm import _arguments, _native

# A quicker job shows nothing.
_PATIENCE = 0.5
_BAR = 20
_shown: bool | None = None


class Note(UserWarning):
    """Something that was changed, passed over or held back, or that is wrong with a model."""


def configure(*, threads: int | None = None, progress: bool | None = None) -> None:
    """Sets, for this process, how many `threads` later jobs use and whether they show `progress`.

    By default they use all cores, and show it in a terminal or a notebook. Results do not depend on the threads.
    An argument that is left out stays as it was.
    """
    global _shown
    if threads is not None:
        _native.set_threads(min(_arguments.whole("threads", threads), 1024))
    if progress is not None:
        _shown = bool(progress)


def _stream() -> TextIO | None:
    # A notebook paints standard error red.
    if type(sys.stdout).__module__.startswith(("ipykernel", "google.colab")):
        return None if _shown is False else sys.stdout
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    return sys.stderr if (is_terminal if _shown is None else _shown) else None


def warn(note: str) -> None:
    """Gives a `Note`, as from the line that called into this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        frame, level = frame.f_back, level + 1
    warnings.warn(note, Note, stacklevel=level)


class Meter:
    """One line that is redrawn while a job runs, and cleared at its end."""

    def __init__(self, label: str) -> None:
        self._label, self._started, self._width = label, time.monotonic(), 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._draw("")

    def show(self, fraction: float | None, detail: str) -> None:
        elapsed = time.monotonic() - self._started
        if elapsed >= _PATIENCE:
            bar = "" if fraction is None else f" [{'#' * round(_BAR * fraction):<{_BAR}}] {fraction:.0%}"
            self._draw(f"{self._label} {detail}".rstrip() + f"{bar}, {elapsed:.0f} s so far")

    def finish(self, notes: list[str]) -> None:
        self._draw("")
        for note in notes:
            warn(note)

    def _draw(self, line: str) -> None:
        if (line or self._width) and (stream := _stream()):
            stream.write(f"\r{line:<{self._width}}" + ("" if line else "\r"))
            stream.flush()
            self._width = len(line)
