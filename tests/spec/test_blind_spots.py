import re
from pathlib import Path

from leaktap.spec.blind_spots import BLIND_SPOTS, IGNORED_PROXY, NO_BROTLI, OPT_IN

METHOD = Path(__file__).parents[2] / "spec" / "method.md"


def in_bold(text):
    return [words.rstrip(".").lower() for words in re.findall(r"\*\*(.+?)\*\*", text)]


def test_the_method_explains_the_blind_spots_that_a_report_lists():
    section = METHOD.read_text().partition("## Blind spots")[2]
    _, *parts = re.split(r"^(\w.*):$", section, flags=re.MULTILINE)
    *always, (_, sometimes) = zip(parts[::2], parts[1::2], strict=True)
    assert {heading.lower(): tuple(in_bold(text)) for heading, text in always} == BLIND_SPOTS
    listed = ["other kinds", "other routes", *OPT_IN.values(), IGNORED_PROXY, NO_BROTLI]
    assert in_bold(sometimes) == [words.lower() for words in listed]
