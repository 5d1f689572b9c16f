"""Filling a template. Whatever a template prints is escaped, made visible and cut to a bounded length."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from leaktap.spec.text import printable

_LONGEST_TEXT = 1000

_SHARED = Path(__file__).with_name("templates")
_TEMPLATES = sorted(Path(__file__).parents[2].glob("**/templates"))
"""Each measurement keeps its own templates beside its code."""

_TONES = {
    "bad": ("leak", "fail", "regression"),
    "warn": ("broken", "check failed", "no-leak-profile-not-met"),
    "good": ("clean", "pass", "contained", "blocked"),
}


def fill(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    style = (_SHARED / "page.css").read_text("utf-8")
    digest = b64encode(sha256(style.encode()).digest()).decode()
    environment.globals |= {"style": Markup(style), "style_digest": digest}
    environment.filters |= {
        "counted": counted,
        "number": "{:,}".format,
        "percent": percent,
        "sentence": sentence,
        "along": lambda share: f"{100 * min(max(share, 0), 1):.2f}%",
        "tone": tone,
    }
    return environment


def _shown(value: Any) -> Any:
    if not isinstance(value, str) or isinstance(value, Markup):
        return "" if value is None else value
    return printable(value[:_LONGEST_TEXT]) + "…" * (len(value) > _LONGEST_TEXT)


def sentence(text: str) -> Markup:
    """With a capital, and with `code` set as code."""
    escaped = escape(_shown(text[:1].upper() + text[1:]))
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escaped)))


def tone(word: str) -> str:
    """The CSS class that colours a verdict, an outcome or a state."""
    return next((name for name, words in _TONES.items() if word.lower() in words), "plain")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float | None) -> str:
    """Never rounds a share to all or nothing unless it is that."""
    if share is None:
        return "withheld"
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{100 * share:.1f}".removesuffix(".0") + "%"
