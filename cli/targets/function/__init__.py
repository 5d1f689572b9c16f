"""A Python function as the gateway under test.

The function is put behind a small server on loopback, so that the driver, the scanner and the judge treat
it as they treat any gateway. The server adds only what a function cannot say, and changes nothing else.
"""
