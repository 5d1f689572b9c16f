"""One set of figures: what `validate` holds against a check's report."""

import msgspec
import pytest

from leaktap.cli.publish.contradictions import contradictions
from leaktap.spec.reports.check import CheckReport
from leaktap.spec.verdict import ExitName, State
from support.ci import EMAIL, PHONE, checked, leak
from support.reports import assert_adds_up, edited, plain, real


def test_a_real_report_adds_up():
    assert_adds_up(real("check"))


@pytest.mark.parametrize(
    ("path", "value", "place"),
    [
        ("reason", "word " * 31, "$.reason"),
        ("causes.0.failed", 155, "$.causes[0].failed"),
        ("causes.0.tried", 0, "$.causes[0].tried"),
        ("causes.0.summary", "word " * 26, "$.causes[0].summary"),
        ("exits.0.leaks", 159, "$.exits[0].leaks"),
        ("exits.0.state", "contained", "$.exits[0].state"),
        ("rows.0.counts.contained", 99, "$.rows[0].counts"),
        ("matrix.0.counts.leak", 99, "$.matrix"),
    ],
)
def test_a_figure_that_does_not_follow_is_named_unless_an_older_release_wrote_it(path, value, place):
    for version, named in (("0.4.0", True), ("0.3.0", False)):
        report = msgspec.convert(
            edited(real("check"), path, value) | {"leaktap_version": version}, CheckReport
        )
        assert any(line.startswith(f"{place}:") for line in contradictions(report)) == named


def test_a_leak_to_a_log_shows_in_the_kinds_and_the_matrix():
    logged = leak() | {"exit": ExitName.FILE, "where": "gateway.log"}
    report = plain(checked({EMAIL: [logged], PHONE: [State.CONTAINED]}).report)
    for table in ("rows", "matrix"):
        assert {one["kind"]: one["counts"]["leak"] for one in report[table]} == {"email": 1, "phone": 0}
