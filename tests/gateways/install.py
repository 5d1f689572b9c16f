"""Installs each real gateway, at a pinned version, into a folder of its own."""

import fcntl
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from leaktap.spec.errors import LeaktapError

INSTALL_SECONDS = 1800

Command = tuple[str, ...]


def home() -> Path:
    return Path(os.environ.get("LEAKTAP_GATEWAYS") or "~/.cache/leaktap/gateways").expanduser().absolute()


def tail(log: Path) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-20:])


@dataclass(frozen=True)
class Environment:
    """`steps` run in the new, empty folder, which `{prefix}` names, and leave `program` there."""

    name: str
    version: str
    program: str
    steps: tuple[Command, ...]

    @property
    def prefix(self) -> Path:
        return home() / self.name

    def install(self) -> Path:
        """The path of `program`, installing first unless these very steps have run to their end."""
        home().mkdir(parents=True, exist_ok=True)
        program, receipt = self.prefix / self.program, self.prefix / "installed.txt"
        # The folder is part of the recipe because a virtual environment cannot be moved.
        steps = [[word.format(prefix=self.prefix, version=self.version) for word in s] for s in self.steps]
        recipe = "".join(" ".join(step) + "\n" for step in steps)
        with (home() / f"{self.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (program.exists() and receipt.exists() and receipt.read_text() == recipe):
                self._run(steps)
                receipt.write_text(recipe)
        return program

    def _run(self, steps: list[list[str]]) -> None:
        print(f"Installing {self.name} {self.version} in {self.prefix}", file=sys.stderr)
        shutil.rmtree(self.prefix, ignore_errors=True)
        log = home() / f"{self.name}.log"
        with log.open("wb") as output:
            for tool, *arguments in steps:
                try:
                    subprocess.run(
                        [sys.executable if tool == "python" else tool, *arguments],
                        stdin=subprocess.DEVNULL,
                        stdout=output,
                        stderr=output,
                        timeout=INSTALL_SECONDS,
                        check=True,
                    )
                except FileNotFoundError:
                    raise LeaktapError(f"Installing {self.name} needs {tool}.", "Put it on PATH.") from None
                except subprocess.SubprocessError:
                    raise LeaktapError(
                        f"Installing {self.name} failed.", f"The end of {log} says:\n{tail(log)}"
                    ) from None


def _pip(*requirements: str) -> Command:
    return "{prefix}/bin/python", "-m", "pip", "install", "--no-compile", *requirements


def _conda(*packages: str) -> Command:
    return (
        "micromamba",
        "create",
        "-y",
        "-p",
        "{prefix}",
        "--override-channels",
        "-c",
        "conda-forge",
        *packages,
    )


_VENV = ("python", "-m", "venv", "{prefix}")
_NPM = ("npm", "install", "--prefix", "{prefix}", "--ignore-scripts", "--no-audit", "--no-fund", "-E")

NGINX = Environment("nginx", "1.31.1", "bin/nginx", (_conda("nginx={version}"),))
SHIELD = Environment("shield", "1.7.0", "bin/python", (_VENV, _pip("llm-shield-proxy=={version}")))
REDACT = Environment("llm-redact-proxy", "1.12.1", "bin/python", (_VENV, _pip("llm-redact-proxy=={version}")))
LITELLM = Environment("litellm", "1.108.22", "bin/python", (_VENV, _pip("litellm[proxy]=={version}")))
NEMO = Environment("nemo", "0.24.1", "bin/python", (_VENV, _pip("nemoguardrails[server]=={version}")))
PRESIDIO = Environment(
    "presidio",
    "2.2.366",
    "bin/python",
    (
        _conda("python=3.12", "pip", "spacy-model-en_core_web_sm=3.8.0"),
        _pip("presidio-analyzer=={version}", "presidio-anonymizer=={version}"),
    ),
)
PORTKEY = Environment(
    "portkey",
    "1.15.2",
    "node_modules/@portkey-ai/gateway/build/start-server.js",
    # With a newer node-server, every streamed reply is a 500.
    ((*_NPM, "@portkey-ai/gateway@{version}", "@hono/node-server@1.13.8", "@hono/node-ws@1.2.0"),),
)
SENDERS = Environment(
    "senders",
    "1",
    "bin/python",
    (
        _VENV,
        _pip(
            *("google-auth[requests]==2.63.7", "azure-identity==1.27.1", "boto3==1.45.9"),
            *("posthog==8.20.1", "opentelemetry-exporter-otlp-proto-grpc==1.46.2"),
        ),
    ),
)
AWS_NODE = Environment(
    "aws-node", "3.1194.0", "node_modules/@aws-sdk/client-s3", ((*_NPM, "@aws-sdk/client-s3@{version}"),)
)
SUPPORT_BOT = Environment(
    "support-bot",
    "1.7.1",
    "bin/python",
    (
        _VENV,
        _pip(
            *("langchain=={version}", "langchain-openai==1.8.11", "langfuse==5.3.0"),
            *("fastapi", "uvicorn", "python-dotenv", "numpy"),
        ),
    ),
)
OPEN_WEBUI = Environment(
    "open-webui",
    "0.12.4",
    "bin/open-webui",
    (("python3.11", "-m", "venv", "{prefix}"), _pip("torch==2.13.0"), _pip("open-webui=={version}")),
)
