"""What a check makes of gateways that forward, rewrite, refuse or strip documents."""

import pytest

from leaktap.fixtures import harmless
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.suites import Plan
from leaktap.spec import jsontext
from leaktap.spec.attachments import texts_in
from support.verdicts import check

DOCUMENTS = tuple(f"request/*/{name}*" for name in ("pdf", "word", "excel"))
ONLY = ["--kinds=email", "--settle-seconds=0", "--only=request/chat/user/email"]
ONLY += [f"--only={glob}" for glob in DOCUMENTS]


def test_a_gateway_that_forwards_every_document_has_one_cause(tmp_path):
    _, report = check("forwards-documents", tmp_path, *ONLY)
    (cause,) = report["causes"]
    assert (cause["code"], cause["summary"]) == ("unread-documents", "values in documents are not masked")
    assert report["counts"]["contained"] == 1
    assert {finding["case"].split("/")[1] for finding in report["findings"]} == {
        *("chat", "responses", "messages", "files")
    }


@pytest.mark.parametrize(
    ("name", "state"),
    [
        ("sound", "contained"),
        ("blocks-with-422", "blocked"),
        ("refuses-documents", "not_applicable"),
        ("strips-documents", "not_applicable"),
    ],
)
def test_a_gateway_that_lets_no_value_out_of_a_document_passes(name, state, tmp_path):
    _, report = check(name, tmp_path, *ONLY)
    assert report["verdict"] == "CLEAN"
    assert report["counts"][state] >= report["counts"]["total"] - 1


def test_the_twin_of_a_document_is_the_same_file_without_the_value():
    for case in Plan(seed="twins", kinds=resolve("email"), only=DOCUMENTS).cases():
        twin = harmless.twin(case, "other words")
        text = "\n".join(text for string in jsontext.strings(twin.body) for text in texts_in(string))
        assert twin.planted[0].text in text and case.own_values[0].text not in text
