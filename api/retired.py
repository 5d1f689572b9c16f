"""Released functions that have lost their job, each as a few lines over the code that now does it.

leaktap itself uses none of them. `moved.py` leads their old names here.
"""

from contextlib import nullcontext
from typing import Any

from leaktap.cli.driver.engine import Replay
from leaktap.cli.measurements.evaluate.run import Evaluated, Evaluation
from leaktap.cli.measurements.split.profile import Scored
from leaktap.cli.measurements.split.run import Split


def replay_split(saved: Any, replay: Replay) -> Scored:
    return Split.from_saved(saved).replay(replay)


def replay_evaluation(saved: Any, replay: Replay) -> Evaluated:
    return Evaluation.from_saved(saved).replay(replay)


def new_message(kind: type, **fields: Any) -> Any:
    empty = {"path": b"", "headers": (), "content": b"", "trailers": None} if "method" in fields else {}
    return kind(**empty | fields)


def postponing(modules: object) -> nullcontext[None]:
    return nullcontext()
