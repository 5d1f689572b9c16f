"""The masking and the hold-back of the manual's LiteLLM guardrail, which need no LiteLLM."""

import json
import random
import runpy
import sys
from base64 import b64decode, b64encode
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.parse import quote, quote_plus

import pytest
from gateways.products import EXAMPLES

from leaktap.fixtures.documents import FORMATS, Document
from leaktap.fixtures.kinds import CHECK_KINDS
from leaktap.fixtures.mint import Mint

VALUES = [Mint("guard").value(kind, f"{n}").text for kind in CHECK_KINDS for n in range(12)]


@pytest.fixture(scope="module")
def guard():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "litellm.integrations.custom_guardrail", Mock(CustomGuardrail=object))
        patch.setitem(sys.modules, "fastapi", Mock(HTTPException=ValueError))
        patch.setitem(sys.modules, "litellm.proxy", Mock())
        return SimpleNamespace(**runpy.run_path(str(EXAMPLES / "litellm" / "pii_guard.py")))


def streamed(guard, pieces):
    """The text that a caller gets, and the most that was held back."""
    tails, events, most = guard.Tails(), [], 0
    for piece in pieces:
        events += tails.events({"choices": [{"index": 0, "delta": {"content": piece}}]})
        most = max(most, sum(len(text) for text, *_ in tails.held.values()))
    events += tails.flush()
    return "".join(event["choices"][0]["delta"]["content"] for event in events), most


@pytest.mark.parametrize("spell", [str, quote, quote_plus])
def test_every_value_is_masked_whole(guard, spell):
    masked = {guard.mask(f"请{spell(value)}é") for value in VALUES}
    assert masked == {"请[REDACTED]é", "请0é"}


def test_json_in_a_string_still_parses(guard):
    text = json.dumps({"note": f"é\n{VALUES[0]}", "card": 4111111111111111, "count": 12})
    assert json.loads(guard.mask(text)) == {"note": "é\n[REDACTED]", "card": 0, "count": 12}


def test_text_files_are_masked_and_media_and_ids_are_not(guard):
    image = "data:image/png;base64,iVBORw0K4111111111111111"
    text = "data:text/plain;base64," + b64encode(f"to {VALUES[0]}".encode()).decode()
    after = guard.scrub({"url": image, "file_data": text, "id": "call_1234567890123", "user_id": "912345678"})
    assert b64decode(after.pop("file_data").partition(",")[2]) == b"to [REDACTED]"
    assert after == {"url": image, "id": "call_1234567890123", "user_id": "0"}


@pytest.mark.parametrize("format", FORMATS, ids=lambda format: format.name)
def test_documents_are_refused(guard, format):
    file = Document.holding("nothing", format)
    for node in ({"file_data": file.address}, {"source": {"data": file.data}}):
        with pytest.raises(ValueError, match="415"):
            guard.scrub(node)


def test_however_a_stream_is_cut_it_is_masked_like_the_whole(guard):
    draw = random.Random(1)
    for _ in range(300):
        words = [draw.choice([*draw.choices(VALUES, k=2), "word", "A", "7"]) for _ in range(6)]
        text = "".join(word + draw.choice([" ", ", ", "\n", "é", ". "]) for word in words)
        cuts = sorted(draw.sample(range(len(text)), draw.randint(1, len(text) // 2)))
        pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        assert streamed(guard, pieces)[0] == guard.mask(text)


def test_the_tail_is_bounded_in_a_text_with_no_break(guard):
    text = "".join(f"{'/' * (150 + 7 * n)}{value}" for n, value in enumerate(VALUES[::6]))
    got, most = streamed(guard, [text[at : at + 9] for at in range(0, len(text), 9)])
    assert (got, most <= guard.MOST_HELD) == (guard.mask(text), True)
