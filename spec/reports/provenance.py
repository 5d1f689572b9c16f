"""Where a run took place, as its CI system tells it."""

import os

from msgspec import Struct

from leaktap.spec.text import encodable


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
    systems = {"GITHUB_ACTIONS": "github-actions", "GITLAB_CI": "gitlab-ci"}
    return Provenance(
        revision=revision,
        ci=next((name for variable, name in systems.items() if _variable(variable) == "true"), None),
        repository=repository or _variable("CI_PROJECT_PATH"),
        run_url=f"{server}/{repository}/actions/runs/{run}"
        if repository and run
        else _variable("CI_JOB_URL"),
        workflow=_variable("GITHUB_WORKFLOW_REF", "CI_JOB_NAME"),
        runner=_variable("RUNNER_NAME", "CI_RUNNER_DESCRIPTION"),
        runner_os=_variable("RUNNER_OS"),
    )


def _variable(*names: str) -> str | None:
    """The first that is set. Bytes that are not UTF-8 are spelt out, since JSON cannot hold them."""
    values = (os.environ.get(name, "").strip() for name in names)
    return next((encodable(value) for value in values if value), None)
