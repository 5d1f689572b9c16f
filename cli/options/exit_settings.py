"""Which of a gateway's other exits to watch, and the means to test its detector and a second key."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from leaktap.spec.verdict import ExitName

FLUSH_SECONDS = 10.0


@dataclass(frozen=True, kw_only=True)
class ExitSettings:
    """`flush` is the longest wait for late senders. `tell` shows the operator the proxy's variables.

    `flags` ask for all this again, and hold no secret.
    """

    intercept: bool = False
    trusted: tuple[str, ...] = ()
    output: bool = False
    paths: tuple[Path, ...] = ()
    commands: tuple[str, ...] = field(default=(), repr=False)
    flush: float = FLUSH_SECONDS
    detector_url: str = field(default="", repr=False)
    detector_port: int = 0
    flags: tuple[str, ...] = ()
    tell: Callable[[str], None] = lambda text: None

    @property
    def watched(self) -> list[ExitName]:
        asked = {
            ExitName.HOST: self.intercept,
            ExitName.OUTPUT: self.output or self.commands,
            ExitName.FILE: self.paths,
        }
        return [name for name, wanted in asked.items() if wanted]

    @property
    def unproxied(self) -> list[str]:
        """The hosts that the gateway reaches directly. The detector's relay is on loopback."""
        return list(
            dict.fromkeys([*self.trusted, *(("127.0.0.1", "localhost") if self.detector_url else ())])
        )
