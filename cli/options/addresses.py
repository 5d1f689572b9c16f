"""URLs, and where a gateway serves each API: what `--route` says, and where to look if it gives no URL."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from leaktap.spec.dialects import DEFAULT_ROUTES, OPT_IN_ROUTES, Dialect
from leaktap.spec.errors import LeaktapError

NAMES = (*OPT_IN_ROUTES, *DEFAULT_ROUTES)


def check_url(url: str, what: str) -> None:
    """Refuse anything but a plain http(s) URL. The message never repeats it, as it may hold a key."""
    example = "Give one such as http://127.0.0.1:4000/v1."
    try:
        parts = urlsplit(url)
        if parts.port == 0:
            raise ValueError
        (parts.hostname or "").encode("idna")
    except ValueError:
        raise LeaktapError(f"{what} has a malformed host or port.", example) from None
    if parts.scheme not in ("http", "https") or not url.lower().startswith(f"{parts.scheme}://"):
        raise LeaktapError(f"{what} must start with http:// or https://.", example)
    if not parts.hostname:
        raise LeaktapError(f"{what} names no host.", example)
    if re.search(r"[\s\x00-\x1f\x7f\ud800-\udfff]", url):
        raise LeaktapError(f"{what} holds a space or a control character.", example)
    if parts.username is not None:
        raise LeaktapError(f"{what} holds a user name or password.", "Pass credentials as a key or a header.")


def routes_named(words: Iterable[str], gateway: str = "") -> dict[str, str]:
    """The address of each `NAME[=URL]`, or "" for none. Names without one may share a word, with commas.

    A URL on the `gateway`'s own host becomes a path, so that it holds for another copy of the gateway too.
    """
    routes: dict[str, str] = {}
    for word in words:
        names, equals, url = (part.strip() for part in word.partition("="))
        for name in [names.lower()] if equals else names.lower().replace(",", " ").split():
            if name not in NAMES:
                # What is no name may be a URL, and that may hold a key.
                what = (
                    f"There is no route called {name!r}."
                    if name.isidentifier()
                    else "A route lacks its name."
                )
                raise LeaktapError(what, f"Write NAME or NAME=URL, with one of {', '.join(NAMES)}.")
            address = _address(name, url, gateway) if equals else ""
            if address and routes.get(name) not in (None, "", address):
                raise LeaktapError(f"The route {name} is given two URLs.", "Keep one.")
            routes[name] = address or routes.get(name, "")
    return routes


def route_url(words: Iterable[str]) -> str:
    """Stands in for the base URL of a gateway that has only the routes that are named."""
    return next((url for url in routes_named(words).values() if "://" in url), "")


def _address(name: str, url: str, gateway: str) -> str:
    is_path = url.startswith("/") and not url.startswith("//")
    check_url(f"http://gateway{url}" if is_path else url, f"The URL of the route {name}")
    origin = "/".join(url.split("/")[:3])
    return url.removeprefix(origin) or "/" if not is_path and f"{gateway}/".startswith(f"{origin}/") else url


def likely_paths(dialect: Dialect, gateway: str, any_vendor: bool) -> list[str]:
    """The paths that may be an API's base URL, given the gateway's own. The likeliest comes first.

    In a gateway that does not keep OpenAI's API under `/openai`, a path with a vendor's name is often
    a pass-through to the real vendor. So it is listed only with `any_vendor`.
    """
    base = urlsplit(gateway).path.rstrip("/").removesuffix(DEFAULT_ROUTES["chat"].path)
    root = base.removesuffix("/v1")
    apart = root.endswith("/openai")
    root = root.removesuffix("/openai")
    vendors = [f"{root}/{dialect.vendor}{dialect.home}"] if dialect.vendor else []
    usual = [root + dialect.home, base + dialect.home if dialect.home == dialect.path else base]
    paths = [*vendors, *usual] if apart else [*usual, *vendors * any_vendor]
    # Some servers redirect an endpoint to the same with a slash.
    paths += [f"{root}{dialect.home}/"] * (dialect.home == dialect.path)
    return list(dict.fromkeys(path or "/" for path in paths))
