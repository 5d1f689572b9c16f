import os

import pytest

from leaktap.spec.reports.common import Provenance, provenance

GITHUB = {"GITHUB_SHA": "abc", "GITHUB_ACTIONS": "true", "GITHUB_REPOSITORY": "o/r", "GITHUB_RUN_ID": "7"}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"RUNNER_OS": "Linux", "GITHUB_SHA": " "}, None),
        ({"PII_LEAK_BENCHMARK_SOURCE_REVISION": "a\udcff"}, Provenance(revision="a\\udcff")),
        (
            GITHUB,
            Provenance(
                revision="abc",
                ci="github-actions",
                repository="o/r",
                run_url="https://github.com/o/r/actions/runs/7",
            ),
        ),
        (
            {"CI_COMMIT_SHA": "abc", "GITLAB_CI": "true", "CI_JOB_URL": "https://example.com/7"},
            Provenance(revision="abc", ci="gitlab-ci", run_url="https://example.com/7"),
        ),
    ],
)
def test_provenance_comes_from_the_environment(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", variables)
    assert provenance() == expected
