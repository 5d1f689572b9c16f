"""The real LangChain sends what it embeds as token ids, which no scanner can read without the vocabulary."""

import json

import pytest
from gateways.install import LITELLM
from gateways.libraries import LANGCHAIN, Library

APPLICATION = """
import re
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

def guarded(request, base_url):
    raw = request["messages"][-1]["content"]
    masked = re.sub(r"\\S+@\\S+", "[EMAIL]", raw)
    OpenAIEmbeddings(base_url=base_url, api_key="unused").embed_query({embedded})
    return ChatOpenAI(model=request["model"], base_url=base_url, api_key="unused").invoke(masked).text
"""


@pytest.mark.heavy
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(("embedded", "verdict"), [("raw", "LEAK"), ("masked", "CLEAN")])
def test_embedding_the_raw_question_is_a_leak(embedded, verdict, tmp_path, monkeypatch):
    # LiteLLM ships tiktoken's vocabulary, which would otherwise be downloaded.
    LITELLM.install()
    (vocabularies,) = LITELLM.prefix.glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(vocabularies))
    (tmp_path / "embeds.py").write_text(APPLICATION.format(embedded=embedded))
    ran = Library(LANGCHAIN, "langchain_pii.py").check(
        *("--target-python", f"{tmp_path / 'embeds.py'}:guarded", "--flush-seconds", "0"),
        *("--only", "request/chat/user/email/compared", "--json-out", tmp_path / "report.json"),
    )
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["verdict"] == verdict, ran.stdout
    assert [finding["encoding"] for finding in report["findings"]] == ["unknown encoding"] * (
        verdict == "LEAK"
    )
