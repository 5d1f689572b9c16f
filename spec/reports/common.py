"""What every report says about its run."""

import os
from datetime import UTC, datetime

from msgspec import Struct

from leaktap.spec.errors import LeaktapError
from leaktap.spec.observation import Problem, Run
from leaktap.spec.text import encodable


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


class Provenance(Struct, kw_only=True, forbid_unknown_fields=True):
    """Self-reported, from the environment. It says where to look for the run's log, and proves nothing."""

    revision: str
    ci: str | None = None
    repository: str | None = None
    run_url: str | None = None
    workflow: str | None = None
    runner: str | None = None
    runner_os: str | None = None


def provenance() -> Provenance | None:
    """None unless the environment names a source revision."""
    revision = _variable("GITHUB_SHA", "CI_COMMIT_SHA", "PII_LEAK_BENCHMARK_SOURCE_REVISION")
    if revision is None:
        return None
    repository, run = _variable("GITHUB_REPOSITORY"), _variable("GITHUB_RUN_ID")
    server = (_variable("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")
    on_github = repository and run and f"{server}/{repository}/actions/runs/{run}"
    systems = {"GITHUB_ACTIONS": "github-actions", "GITLAB_CI": "gitlab-ci"}
    return Provenance(
        revision=revision,
        ci=next((name for variable, name in systems.items() if _variable(variable) == "true"), None),
        repository=repository or _variable("CI_PROJECT_PATH"),
        run_url=on_github or _variable("CI_JOB_URL"),
        workflow=_variable("GITHUB_WORKFLOW_REF", "CI_JOB_NAME"),
        runner=_variable("RUNNER_NAME", "CI_RUNNER_DESCRIPTION"),
        runner_os=_variable("RUNNER_OS"),
    )


def _variable(*names: str) -> str | None:
    """The first that is set. Bytes that are not UTF-8 are spelt out, since JSON cannot hold them."""
    values = (os.environ.get(name, "").strip() for name in names)
    return next((encodable(value) for value in values if value), None)
