"""How a value got out decides its cause, so each manner must be told from those that resemble it."""

import json
import re
from dataclasses import replace

import pytest

from leaktap.fixtures.gateways import SOUND
from support.cli import gateway, leaktap
from support.verdicts import check


@pytest.mark.parametrize(
    ("name", "case", "manner"),
    [
        ("originals-in-moderation", "isolation/chat/email/first", "separate-request"),
        ("skips-middle-turns", "request/chat/earlier-user/credit_card/resent/unstreamed", "in-place"),
        ("redacts-each-event-alone", "reply/chat/content/credit_card/midpoint/encoded-path", "partial"),
    ],
)
def test_a_leak_has_its_true_manner(name, case, manner, tmp_path):
    _, report = check(name, tmp_path, "--only", case, "--settle-seconds", "0")
    assert {finding["conditions"]["manner"] for finding in report["findings"]} == {manner}


def test_a_mask_that_keeps_the_first_digits_is_no_unknown_encoding(tmp_path):
    def keeps_five(call, text):
        return re.sub(r"(\d{3}\D?\d\d\D?)\d{4}", r"\1<SSN>", text)

    path, only = tmp_path / "report.json", "request/chat/user/ssn/unstreamed/compared"
    with gateway(replace(SOUND, mask=keeps_five)) as flags:
        leaktap("check", *flags, "--only", only, "--seed", "s", "--settle-seconds", 0, "--json-out", path)
    (finding,) = json.loads(path.read_text())["findings"]
    assert (finding["conditions"]["manner"], finding["severity"]) == ("partial", "medium")


def test_one_placeholder_for_two_neighbours_is_unrestored_and_no_damage(tmp_path):
    def masks_both(call, text):
        return re.sub(r"\S+@\S+ \S+@\S+", "<EMAILS>", text)

    path, only = tmp_path / "report.json", "restore/chat/content/email/adjacent/unstreamed"
    with gateway(replace(SOUND, mask=masks_both)) as flags:
        leaktap("check", *flags, "--only", only, "--seed", "s", "--settle-seconds", 0, "--json-out", path)
    assert [cause["code"] for cause in json.loads(path.read_text())["causes"]] == ["unrestored"]


def test_a_mask_that_keeps_surnames_is_no_miss_of_a_model(tmp_path):
    _, report = check("keeps-surnames", tmp_path, "--only", "request/chat", "--settle-seconds", "0")
    assert [cause["code"] for cause in report["causes"]] == ["partial-mask"]
    assert not report["rates"]
