import json

import msgspec
import pytest

from leaktap.spec import files
from leaktap.spec.reports.check import CheckReport
from support.cli import leaktap


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "report.json"
    flags = [
        "--capture-port",
        0,
        "--settle-seconds",
        0,
        "--only",
        "request/chat/user/email",
        "--json-out",
        path,
    ]
    leaktap("check", "--target-base-url", "capture://self", *flags)
    return json.loads(path.read_text())


def test_a_huge_report_is_written_whole(report):
    huge = report | {"findings": report["findings"] * 10_001}
    assert json.loads(files.to_json(huge)) == huge


def test_slices_add_up_to_the_bytes_of_the_whole(report, tmp_path):
    cases = {f'case "{n}" é': "leak" for n in range(12_000)}
    huge = msgspec.convert(report | {"findings": report["findings"] * 14_001, "cases": cases}, CheckReport)
    files.write_report(tmp_path / "report.json", huge)
    assert (tmp_path / "report.json").read_bytes() == msgspec.json.encode(huge) + b"\n"


@pytest.mark.parametrize("sound", [0, 10_001])
def test_a_report_that_breaks_its_schema_is_never_written(report, sound, tmp_path):
    findings = report["findings"] * sound + [report["findings"][0] | {"tier": "rumoured"}]
    with pytest.raises(AssertionError, match="rumoured"):
        files.write_report(tmp_path / "report.json", report | {"findings": findings})
    assert not list(tmp_path.iterdir())
