"""Makes a seal and one connection in it. If that fails, the last line of its errors says why."""

import subprocess
import sys
from functools import partial

from leaktap.cli.targets.seal.contacts import Plan
from leaktap.cli.targets.seal.router import Router

_CONNECT = "import _socket; _socket.socket().connect(('192.0.2.1', 9))"

if __name__ == "__main__":
    router = Router(Plan(capture="", own=[], trusted={}, covers={}), lambda message: None)
    sys.exit(router.launch(partial(subprocess.call, [sys.executable, "-IS", "-c", _CONNECT])))
