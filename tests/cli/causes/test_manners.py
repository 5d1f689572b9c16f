"""How a value got out decides its cause, so each manner must be told from those that resemble it."""

import pytest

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


def test_a_mask_that_keeps_surnames_is_no_miss_of_a_model(tmp_path):
    _, report = check("keeps-surnames", tmp_path, "--only", "request/chat", "--settle-seconds", "0")
    assert [cause["code"] for cause in report["causes"]] == ["partial-mask"]
    assert not report["rates"]
