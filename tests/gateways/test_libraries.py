"""The examples of `runbooks/python.md`, on the real LangChain and openai-guardrails."""

import json

import pytest
from gateways.libraries import LIBRARIES, ROOT

_USER = "request/chat/user/email"
_REPLY = "reply/chat/content/email"

# What each library does, as seen with a separate mock provider.
_BOTH = {
    _USER: "contained",
    f"{_USER}/cjk": "leak",
    f"{_USER}/italic": "leak",  # between underscores
    "request/chat/system/email": "leak",
    "request/chat/earlier-assistant/email": "leak",
}
SEEN = {
    "langchain": _BOTH
    | {
        "request/chat/earlier-user/email": "contained",
        "request/chat/tool-result/email": "contained",
        f"{_REPLY}/midpoint": "contained",
        f"{_REPLY}/unstreamed": "contained",
    },
    "openai-guardrails": _BOTH
    | {
        f"{_USER}/accented": "leak",
        "request/chat/earlier-user/email": "leak",
        f"{_REPLY}/midpoint": "leak",
        f"{_REPLY}/unstreamed": "blocked",
    },
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("langchain", marks=pytest.mark.gateway),
        pytest.param("openai-guardrails", marks=pytest.mark.heavy),
    ],
)
@pytest.mark.timeout(1800)
def test_the_example_finds_the_librarys_leaks_and_no_fault_of_the_adapter(name, tmp_path):
    # The stream suite holds no value, so whatever failed there would be the adapter's doing.
    only = [f"--only={case}" for case in (*SEEN[name], "stream/chat", "isolation")]
    ran = LIBRARIES[name].check(*only, "--seed", "libraries", "--json-out", tmp_path / "report.json")
    assert ran.returncode == 1, ran.stdout + ran.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert {case: report["cases"][case] for case in SEEN[name]} == SEEN[name]
    leaks = {case for case, state in SEEN[name].items() if state == "leak"}
    assert {finding["case"] for finding in report["findings"]} == leaks
    assert (report["counts"]["not_measured"], report["problems"]) == (0, [])


@pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)
def test_the_runbook_gives_each_example_and_its_command_in_ten_lines(library):
    page = (ROOT / "runbooks" / "python.md").read_text()
    example = (ROOT / "runbooks" / "examples" / library.example).read_text()
    assert f"```python\n{example}```\n\n```sh\nleaktap check {' '.join(library.flags)}\n```" in page
    assert len(example.splitlines()) + 1 <= 10
