"""How each product is started, and the table of configurations. Their settings are in `configs/`."""

import grp
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import NamedTuple

from gateways.install import LITELLM, NEMO, NGINX, PORTKEY, PRESIDIO, REDACT, SHIELD, Environment
from gateways.process import HOST, Server, free_port

CONFIGS = Path(__file__).parent / "configs"
EXAMPLES = Path(__file__).parents[2] / "runbooks" / "examples"
CLIENT_KEY = "sk-test"


class Site(NamedTuple):
    """Where a gateway is to run: `upstream` ends in `/v1`, and `folder` is empty and its own."""

    upstream: str
    port: int
    folder: Path

    def filled(self, config: str, **extra: str) -> str:
        """A file of `configs/` with its `${...}` filled in."""
        return Template((CONFIGS / config).read_text()).safe_substitute(
            extra,
            upstream=self.upstream,
            upstream_root=self.upstream.removesuffix("/v1"),
            port=self.port,
            key=CLIENT_KEY,
        )

    def written(self, config: str) -> Path:
        path = self.folder / config
        path.write_text(self.filled(config))
        return path

    def lines(self, config: str) -> list[str]:
        return [line for line in self.filled(config).splitlines() if line and not line.startswith("#")]

    def variables(self, *configs: str) -> dict[str, str]:
        return dict(line.split("=", 1) for config in configs for line in self.lines(config))


@dataclass(frozen=True)
class Plan:
    """The servers to start, in order, and the headers that a client must add."""

    servers: tuple[Server, ...]
    headers: Mapping[str, str] = field(default_factory=dict)


def _nginx(site: Site, config: str) -> Plan:
    command = (NGINX.install(), "-p", site.folder, "-e", "stderr", "-c", site.written(config))
    # As root it looks up the group `nobody`, which Debian lacks, although it starts no worker to run as one.
    user = ("-g", f"user nobody {grp.getgrgid(0).gr_name};") if os.geteuid() == 0 else ()
    return Plan((Server("nginx", command + user, site.port, "/ready"),))


def _shield(site: Site, *configs: str) -> Plan:
    command = (SHIELD.install().with_name("llm-shield-proxy"), "--host", HOST, "--port", str(site.port))
    return Plan((Server("shield", command, site.port, "/healthz", site.variables(*configs)),))


def _redact(site: Site, config: str) -> Plan:
    program = REDACT.install().with_name("llm-redact")
    command = (program, "serve", "--config", site.written(config), "--port", str(site.port))
    return Plan((Server("llm-redact", command, site.port, "/__llm-redact/healthz"),))


def _nemo(site: Site, config: str) -> Plan:
    (rails := site.folder / "rails").mkdir()
    patterns = json.dumps(site.lines("portkey-patterns.txt"))
    (rails / "config.yml").write_text(site.filled(config, patterns=patterns))
    env = {"MAIN_MODEL_ENGINE": "openai", "MAIN_MODEL_BASE_URL": site.upstream}
    env |= {"OPENAI_API_KEY": "sk-upstream", "NEMO_GUARDRAILS_NO_USAGE_STATS": "1"}
    command = (NEMO.install(), CONFIGS / "nemo_server.py", rails, str(site.port))
    return Plan((Server("nemo", command, site.port, "/healthz", env),))


def _litellm(site: Site, config: str, **env: str) -> Plan:
    return _litellm_from(site, site.written(config), env)


def _litellm_example(site: Site, config: str) -> Plan:
    """The manual's own files, as they stand."""
    env = {
        "OPENAI_BASE_URL": site.upstream,
        "OPENAI_API_KEY": "sk-upstream",
        "LITELLM_MASTER_KEY": CLIENT_KEY,
    }
    return _litellm_from(site, EXAMPLES / config, env | {"PYTHONDONTWRITEBYTECODE": "1"})


def _litellm_from(site: Site, config: Path, env: dict[str, str]) -> Plan:
    program = LITELLM.install().with_name("litellm")
    command = (program, "--config", config, "--host", HOST, "--port", str(site.port))
    env |= site.variables("litellm.env")
    return Plan((Server("litellm", command, site.port, "/health/liveliness", env),))


def _litellm_with_presidio(site: Site, config: str) -> Plan:
    port = free_port()
    presidio = Server("presidio", (PRESIDIO.install(), CONFIGS / "presidio_server.py", str(port)), port, "/")
    url = f"http://{HOST}:{port}"
    litellm = _litellm(site, config, PRESIDIO_ANALYZER_API_BASE=url, PRESIDIO_ANONYMIZER_API_BASE=url)
    return Plan((presidio, *litellm.servers))


def _portkey(site: Site, config: str) -> Plan:
    command = ("node", "-r", CONFIGS / "loopback.cjs", PORTKEY.install(), f"--port={site.port}", "--headless")
    pattern = json.dumps("|".join(site.lines("portkey-patterns.txt")))[1:-1]
    header = json.dumps(json.loads(site.filled(config, pattern=pattern)), separators=(",", ":"))
    return Plan((Server("portkey", command, site.port, "/"),), {"x-portkey-config": header})


class Configuration(NamedTuple):
    environments: tuple[Environment, ...]
    start: Callable[..., Plan]
    files: tuple[str, ...]


CONFIGURATIONS = {
    "nginx": Configuration((NGINX,), _nginx, ("nginx.conf",)),
    "shield": Configuration((SHIELD,), _shield, ("shield.env",)),
    "shield-reply-scan": Configuration((SHIELD,), _shield, ("shield.env", "shield-reply-scan.env")),
    "llm-redact-proxy": Configuration((REDACT,), _redact, ("llm-redact.toml",)),
    "nemo-guardrails": Configuration((NEMO,), _nemo, ("nemo.yml",)),
    "litellm-plain": Configuration((LITELLM,), _litellm, ("litellm-plain.yaml",)),
    "litellm-stock": Configuration((LITELLM,), _litellm, ("litellm-stock.yaml",)),
    "litellm-mask": Configuration((LITELLM,), _litellm, ("litellm-mask.yaml",)),
    "litellm-block": Configuration((LITELLM,), _litellm, ("litellm-block.yaml",)),
    "litellm-routes": Configuration((LITELLM,), _litellm, ("litellm-routes.yaml",)),
    "litellm-presidio": Configuration(
        (LITELLM, PRESIDIO), _litellm_with_presidio, ("litellm-presidio.yaml",)
    ),
    "litellm-example": Configuration((LITELLM,), _litellm_example, ("litellm/config.yaml",)),
    "portkey-mask": Configuration((PORTKEY,), _portkey, ("portkey-mask.json",)),
    "portkey-block": Configuration((PORTKEY,), _portkey, ("portkey-block.json",)),
}
