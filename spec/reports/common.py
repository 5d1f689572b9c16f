"""What every report says about its run."""

import os
from datetime import UTC, datetime

from msgspec import Struct

from leaktap.spec.errors import LeaktapError
from leaktap.spec.observation import Problem, Run


class TargetInfo(Struct, kw_only=True, forbid_unknown_fields=True):
    """The gateway that was measured. Of its headers only the names are kept.

    `routes` has the URL, or the path on the gateway's host, of each route that was named. `name` and
    `version` are what the user called it. `models` has all that were tested, if there were several. `files`
    has the SHA-256 of the settings file, and of each file that the start command names.
    """

    url: str
    model: str
    header_names: list[str]
    routes: dict[str, str] = {}
    name: str = ""
    version: str = ""
    models: list[str] = []
    files: dict[str, str] = {}

    @classmethod
    def of(cls, run: Run) -> "TargetInfo":
        return cls(
            url=run.target,
            model=run.model,
            header_names=list(run.header_names),
            routes=run.routes,
            name=run.name,
            version=run.version,
            models=[run.model, *run.models] if run.models else [],
            files=run.files,
        )


class ProblemInfo(Struct, kw_only=True, forbid_unknown_fields=True):
    """Why the run cannot be CLEAN, and what to do about it."""

    cause: str
    fix: str

    @classmethod
    def of(cls, problem: Problem) -> "ProblemInfo":
        return cls(cause=problem.cause, fix=problem.fix)


def timestamp(seconds: float) -> str:
    """A time in UTC. `SOURCE_DATE_EPOCH` overrides it, for reproducible reports."""
    try:
        moment = datetime.fromtimestamp(int(os.environ.get("SOURCE_DATE_EPOCH") or seconds), UTC)
    except (ValueError, OverflowError, OSError):
        raise LeaktapError(
            "SOURCE_DATE_EPOCH is not a whole number of seconds.", "Correct or unset it."
        ) from None
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
