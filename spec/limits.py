"""Stated limits. Past one, leaktap says NOT MEASURED instead of guessing."""

import brotli

MIB = 1 << 20

MAX_BODY_BYTES = 64 * MIB
"""One request or reply body, on the wire or after decompression."""

MAX_HEAD_BYTES = 1 * MIB
"""One request's line and headers together."""

MAX_HELD_BYTES = 512 * MIB
"""All the traffic of one direction that waits to be scored."""


# aiohttp cannot read brotli with a library before 1.2, and mitmproxy 11 pins 1.1.
_READS_BROTLI = hasattr(brotli.Decompressor, "can_accept_more_data")

ACCEPTED_CODINGS = {"Accept-Encoding": "gzip, deflate, br" if _READS_BROTLI else "gzip, deflate"}
