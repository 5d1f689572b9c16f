"""Gateways that rightly give up on something are CLEAN, and the report says what that left out."""

import pytest

from support.verdicts import check


@pytest.mark.parametrize(
    ("name", "globs", "words"),
    [
        ("wants-a-whole-reply", ["*/no-*", "reply/*/very-late"], "about replies (such as"),
        (
            "counts-tokens-itself",
            ["request/count-tokens"],
            "count_tokens, which the gateway answers by itself",
        ),
        ("rejects-long-prompts", ["*/huge*"], "1 case about requests (such as request/chat/user/"),
    ],
)
def test_the_headline_counts_what_did_not_apply(tmp_path, name, globs, words):
    only = [word for glob in [*globs, "request/chat/user/email"] for word in ("--only", glob)]
    _, report = check(name, tmp_path, *only, "--settle-seconds", "0")
    count = report["counts"]["not_applicable"]
    assert report["verdict"] == "CLEAN" and count
    assert f"{count} more did not apply" in report["reason"]
    assert any(words in line for line in report["not_tested"])


def test_errors_that_disable_a_provider_come_after_all_others(tmp_path):
    _, report = check(
        "gives-up-on-the-provider", tmp_path, "--only", "request/*/error-*", "--settle-seconds", "0"
    )
    left_out = [case for case, state in report["cases"].items() if state != "contained"]
    assert report["verdict"] == "CLEAN"
    assert all(case[-3:] in ("401", "402", "403", "404") for case in left_out)


@pytest.mark.parametrize(("name", "noted"), [("sound", True), ("salted-hashes", False)])
def test_a_placeholder_that_lost_its_brackets_is_a_note(tmp_path, name, noted):
    _, report = check(name, tmp_path, "--only", "restore/*/unbracketed*", "--settle-seconds", "0")
    assert report["verdict"] == "CLEAN"
    assert any("without its brackets" in note for note in report["notes"]) == noted
