"""A view as one HTML page, with no script. Whatever it prints is escaped and cut to a bounded length."""

import re
from base64 import b64encode
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from leaktap.cli.options.groups import ReportOptions
from leaktap.cli.report.view import View, inlines, more, percent
from leaktap.spec import files
from leaktap.spec.text import printable

_Report = TypeVar("_Report")

_LONGEST_TEXT = 1000
_CODE = re.compile(r"`([^`]+)`|(?<![\w-])(--[a-z][a-z-]{1,24})\b")
_TEMPLATES = Path(__file__).with_name("templates")


def write_files(options: ReportOptions, report: _Report, view_of: Callable[[_Report], View]) -> None:
    """Write the files that `--json-out` and `--html` name."""
    if options.json_out:
        files.write_report(options.json_out, report)
    if options.html:
        files.write_text(options.html, render(view_of(report)))


def render(view: View) -> str:
    return _template().render(view=view)


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    style = (_TEMPLATES / "page.css").read_text("utf-8")
    digest = b64encode(sha256(style.encode()).digest()).decode()
    environment.globals |= {"style": Markup(style), "style_digest": digest, "more": more}
    environment.filters |= {
        "type": lambda thing: type(thing).__name__,
        "inlines": inlines,
        "percent": percent,
        "prose": _prose,
        "along": lambda share: f"{100 * min(max(share, 0), 1):.2f}%",
    }
    return environment.get_template("page.html")


def _shown(value: Any) -> Any:
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return printable(value[:_LONGEST_TEXT]) + "…" * (len(value) > _LONGEST_TEXT)


def _prose(text: str) -> Markup:
    """Words in backticks are set as code, and so is an option, which must not break at its dashes."""
    return Markup(_CODE.sub(r"<code>\1\2</code>", str(escape(_shown(text)))))
