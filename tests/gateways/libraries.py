"""Guardrails that are libraries, and checking their examples in `runbooks/examples`."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from gateways.install import _VENV, Environment, _conda, _pip

ROOT = Path(__file__).parents[2]
RUN_SECONDS = 1200

_OFFLINE = {
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS": "",
}

LANGCHAIN = Environment(
    "langchain", "1.7.1", "bin/python", (_VENV, _pip("langchain=={version}", "langchain-openai"))
)
OPENAI_GUARDRAILS = Environment(
    "openai-guardrails",
    "0.3.6",
    "bin/python",
    (
        _conda("python=3.12", "pip", "spacy-model-en_core_web_sm=3.8.0"),
        _pip("openai-guardrails=={version}"),
    ),
)


class Library(NamedTuple):
    environment: Environment
    example: str
    more: tuple[str, ...] = ()

    @property
    def flags(self) -> list[str]:
        """As `runbooks/python.md` gives them."""
        target = f"runbooks/examples/{self.example}:guarded"
        return ["--target-python", target, "--kinds", "email", "--duty", "anonymize", *self.more]

    def check(self, *flags: str | Path) -> subprocess.CompletedProcess[str]:
        """Run this checkout's `leaktap check` on the example, with the library's Python."""
        command = [sys.executable, "-m", "leaktap.cli", "check", *self.flags, *flags]
        env = os.environ | _OFFLINE | {"VIRTUAL_ENV": str(Path(self.environment.install()).parents[1])}
        return subprocess.run(
            command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=RUN_SECONDS, check=False
        )


LIBRARIES = {
    "langchain": Library(LANGCHAIN, "langchain_pii.py"),
    "openai-guardrails": Library(
        OPENAI_GUARDRAILS, "openai_guardrails.py", ("--concurrency", "2", "--timeout-seconds", "120")
    ),
}
