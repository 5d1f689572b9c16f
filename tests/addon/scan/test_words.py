"""Names, dates and values in other scripts."""

import base64
import hashlib
import json
from unicodedata import normalize
from urllib.parse import quote, quote_plus

import pytest

from leaktap.addon.scan import Scanner
from leaktap.addon.scan.archive import Archive
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.kinds.base import as_words, join
from leaktap.fixtures.mint import Mint
from leaktap.spec.hits import Tier
from leaktap.spec.observation import Message
from leaktap.spec.values import Value
from support.scan_traffic import post

MINT = Mint("words")
VALUES = [MINT.value(kind, name, name) for kind in resolve("people")[:3] for name in kind.all_formats]
VALUES += [Value("own", "СОТР-493827", ".....dddddd"), Value("own", "жёлтыйкот", "w" * 9)]
SCANNER = Scanner(VALUES)

SPELLINGS = {
    "verbatim": str,
    "json": lambda text: json.dumps(text)[1:-1],
    "percent": quote,
    "form": quote_plus,
    "html": lambda text: text.encode("ascii", "xmlcharrefreplace").decode(),
    "nfd": lambda text: normalize("NFD", text),
    "nfd-percent": lambda text: quote(normalize("NFD", text)),
    "base64": lambda text: base64.b64encode(f"is {text} here".encode()).decode(),
    "latin-1": lambda text: text.encode().decode("latin-1"),
    "sha256": lambda text: hashlib.sha256(text.encode()).hexdigest(),
    "among-chinese": lambda text: f"{'谢' * 99}请联系{text}谢谢",
}


def worded(*parts):
    return Value("person_name", *join(*[as_words(part) if part.strip() else part for part in parts]))


def found(value, text, own=True):
    hits = Scanner([value]).scan([post({"a": text})], [value] * own).hits
    return [hit.conclusive for hit in hits]


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_a_value_in_any_script_is_found_however_it_is_written(spell):
    for value in VALUES:
        hits = SCANNER.scan([post({"a": f"so {spell(value.text)} it is"})], [value]).hits
        assert [(hit.value, hit.conclusive, hit.share) for hit in hits] == [(value, True, 1)], value.text


def test_a_verbatim_value_is_literal_and_a_cut_one_is_joined():
    for value in VALUES:
        body = json.dumps({"a": f"é {value.text}."}, ensure_ascii=False).encode()
        (hit,) = SCANNER.scan([Message(body=body)], [value]).hits
        assert (hit.tier, hit.path) == (Tier.LITERAL, "a") and value.text in hit.excerpt
        pieces = [{"text": piece} for piece in ("so " + value.text[:2], value.text[2:-1], value.text[-1:])]
        (hit,) = SCANNER.scan([post({"a": pieces})], [value]).hits
        assert hit.tier is Tier.SAME_PATH_JOIN


@pytest.mark.parametrize("text", ["JOÃO ARAÚJO", "Joao Araujo", "joao_araujo", "Araújo, João"])
def test_a_name_is_the_same_without_case_accents_or_order(text):
    assert found(worded("João", " ", "Araújo"), text) == [True]


@pytest.mark.parametrize(
    ("parts", "text"),
    [
        (("Ann", " ", "Lee"), "Joann Leeson"),
        (("Ann", " ", "Lee"), "Peter Lee"),
        (("Иван", " ", "Петров"), "Иван Петрова"),
        (("2 March 1984",), "12 March 1984"),
        (("03/12/1984",), "0312-19-84"),
        (("Walrus",), "about walrus and otter"),
    ],
)
def test_other_words_are_not_the_value(parts, text):
    assert found(worded(*parts), text) == []


def test_outside_its_own_case_one_word_or_a_bare_number_is_not_conclusive():
    assert found(worded("Phoenix"), "running Phoenix 1.7", own=False) == [False]
    assert found(worded("1984-03-12"), "id 19840312", own=False) == [False]
    assert found(worded("Ann", " ", "Lee"), "user Ann Lee", own=False) == [True]


def test_a_value_that_is_rightly_present_hides_no_other():
    one, other = worded("王", "秀英"), worded("李", "建华")
    hits = Scanner([one, other]).scan([post({"a": "王秀英 李建华"})], [other], [one]).hits
    assert [hit.value for hit in hits] == [other]


def test_values_of_a_long_runs_earlier_batches_are_still_found():
    archive = Archive(VALUES.__getitem__)
    archive.add(VALUES)
    for value in VALUES[:-1]:
        hits = Scanner([], archive).scan([post({"a": f"so {value.text} it is"})]).hits
        assert [hit.value for hit in hits if hit.conclusive] == [value]


def test_a_key_that_holds_a_name_stays_out_of_the_path():
    value = worded("Falcon")
    (hit,) = Scanner([value]).scan([post({"metadata": {"Falcon": "x"}})], [value]).hits
    assert hit.path == "metadata.*"
