"""What no check tests, by direction. A report lists these, and the method explains each under its words."""

BLIND_SPOTS = {
    "in both directions": (
        "disguised or foreign formats",
        "encrypted or salted values",
        "what media show",
        "ids and other routes",
        "texts over 256,000 characters",
    ),
    "in requests": ("whatever is sent after the settle time",),
    "in replies": ("pauses of over two seconds", "bytes after the stream's end"),
}

OPT_IN = {
    "detector": "a failing detector (--detector-url)",
    "keys": "a second key (--other-api-key)",
    "fallback": "fallback providers (--intercept)",
    "own": "your application's own requests (--requests)",
}
"""The suites that a check runs only when it is asked to."""

NO_BROTLI = "brotli replies, which Python 3.11 cannot read"
IGNORED_PROXY = "requests of any client in the gateway that ignores the proxy"
