"""Guardrails that are libraries, and checking their examples in `runbooks/examples`.

A library is checked in leaktap's own process, so its environment also gets leaktap's dependencies.
"""

import os
import subprocess
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

from gateways.install import _VENV, Environment, _conda, _pip

ROOT = Path(__file__).parents[2]
RUN_SECONDS = 1200

_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
_NEEDS = _PROJECT["project"]["dependencies"]
_OFFLINE = {
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS": "",
}

LANGCHAIN = Environment(
    "langchain", "1.7.1", "bin/python", (_VENV, _pip("langchain=={version}", "langchain-openai", *_NEEDS))
)
OPENAI_GUARDRAILS = Environment(
    "openai-guardrails",
    "0.3.6",
    "bin/python",
    (
        _conda("python=3.12", "pip", "spacy-model-en_core_web_sm=3.8.0"),
        _pip("openai-guardrails=={version}", *_NEEDS),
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
        command = [self.environment.install(), "-m", "leaktap.cli", "check", *self.flags, *flags]
        with tempfile.TemporaryDirectory() as folder:
            _link_package(Path(folder, "leaktap"))
            env = os.environ | _OFFLINE | {"PYTHONPATH": folder}
            return subprocess.run(
                command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=RUN_SECONDS, check=False
            )


def _link_package(package: Path) -> None:
    """Lay the checkout out as it installs. Checkouts share the environments, so none holds it."""
    package.mkdir()
    for part in (*ROOT.glob("cli/api/*.py"), *(ROOT / name for name in ("addon", "cli", "fixtures", "spec"))):
        (package / part.name).symlink_to(part)


LIBRARIES = {
    "langchain": Library(LANGCHAIN, "langchain_pii.py"),
    "openai-guardrails": Library(
        OPENAI_GUARDRAILS, "openai_guardrails.py", ("--concurrency", "2", "--timeout-seconds", "120")
    ),
}
