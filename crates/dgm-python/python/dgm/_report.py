"""A report on a model's samples."""

import html
import json
from pathlib import Path
from typing import Any

from dgm import _arguments
from dgm._native import Error


class Report:
    """Whether samples are fit to use and to share. A notebook shows its page, and `print` its first screen."""

    html: str
    """One self-contained page."""
    fit_to_use: bool | None
    """`None` where it could not be told."""
    fit_to_share: bool | None
    """`None` where it could not be told, as without the training rows."""
    checks: list[dict[str, Any]]
    """The `name` of each check, whether it `passed`, and its `detail`."""

    def __init__(self, page: str, text: str, verdict: str) -> None:
        found = json.loads(verdict)
        self.html, self._text, self.checks = page, text, found["checks"]
        self.fit_to_use, self.fit_to_share = found["fit_to_use"], found["fit_to_share"]

    def save(self, path: _arguments.PathLike) -> None:
        """Writes the page to a file whose name ends in `.html`."""
        file = Path(_arguments.path("path", path))
        if file.suffix.lower() not in (".html", ".htm"):
            raise Error(f"{file}: the name of a report must end in .html")
        file.write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        # In a frame of its own, the page's styles leave the notebook's alone.
        return (
            f'<iframe sandbox srcdoc="{html.escape(self.html)}" width="100%" height="720" style="border: 0"></iframe>'
        )
