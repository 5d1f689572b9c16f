"""The real LiteLLM's other exits: each leak is found with no flag that says where to look.

leaktap starts LiteLLM itself here, in a seal, with providers and telemetry at `.test` hosts.
"""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from gateways.install import LITELLM, PRESIDIO, Environment
from gateways.process import HOST, Server, free_port, serving
from gateways.products import CLIENT_KEY, CONFIGS, EXAMPLES, Site

from support.hosted import checked
from support.sealing import needs_a_seal

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900), needs_a_seal]

_OTEL = ("opentelemetry-sdk=={version}", "opentelemetry-exporter-otlp-proto-http=={version}")
OTEL = Environment(
    "otel", "1.46.1", "opentelemetry", (("python", "-m", "pip", "install", "-t", "{prefix}", *_OTEL),)
)
"""LiteLLM's `otel` callback needs these, and does not bring them."""

PROVIDER, BACKUP = "https://api.provider.test/v1", "https://api.backup.test/v1"
TELEMETRY = {
    "GENERIC_LOGGER_ENDPOINT": "https://callback.test/log",
    "OTEL_EXPORTER": "otlp_http",
    "OTEL_ENDPOINT": "https://tracing.test/v1/traces",
}
CASES = ("request/chat/user/email", "reply/chat/content/email/unstreamed", "fallback/chat/tool-description")


def check(folder, config, *flags, arguments="", **variables):
    site = Site(PROVIDER, free_port(), folder)
    (folder / "config.yaml").write_text(json.dumps(config))
    variables |= site.variables("litellm.env") | {"HOME": str(folder), "LITELLM_MASTER_KEY": CLIENT_KEY}
    variables |= {"OPENAI_BASE_URL": PROVIDER, "OPENAI_API_KEY": "sk-upstream"}
    variables |= {"PYTHONPATH": str(OTEL.install().parent)}
    words = ["env", *(f"{name}={value}" for name, value in variables.items())]
    words += [LITELLM.install().with_name("litellm"), "--config", folder / "config.yaml"]
    start = f"{shlex.join(map(str, words))} --host {HOST} --port {site.port} {arguments}"
    model = config["model_list"][0]["model_name"].replace("*", "main")
    ran, report = checked(
        folder,
        *("--target-base-url", f"http://{HOST}:{site.port}/v1", "--target-api-key", CLIENT_KEY),
        *("--target-model", model, "--capture-port", 0, "--duty", "anonymize"),
        *("--start-command", start, "--readiness-timeout", 400, *flags),
    )
    print(ran.out)
    return report


def with_fallback(backup_drops_tools, **settings):
    """The content filter does not mask tool descriptions, so they are safe only where tools are dropped."""

    def model(name, url, drops_tools):
        dropped = {"additional_drop_params": ["tools"]} if drops_tools else {}
        params = {"model": "openai/gpt-4o-mini", "api_base": url, "api_key": "sk-upstream"}
        return {"model_name": name, "litellm_params": params | dropped}

    return yaml.safe_load(Site(PROVIDER, 0, Path()).filled("litellm-mask.yaml")) | {
        "model_list": [model("main", PROVIDER, True), model("backup", BACKUP, backup_drops_tools)],
        "router_settings": {"fallbacks": [{"main": ["backup"]}], "num_retries": 0},
        "litellm_settings": settings,
    }


def places(report):
    return {(finding["exit"], finding["where"]) for finding in report["findings"]}


def only(*globs):
    return [word for glob in globs for word in ("--only", glob)]


def test_the_debug_log_the_callbacks_and_a_fallback_leak(tmp_path):
    config = with_fallback(False, callbacks=["generic_api", "otel"])
    config["guardrails"][0]["litellm_params"]["patterns"][1]["action"] = "BLOCK"
    flags = ("--kinds", "email,ssn", *only(*CASES, "request/chat/user/ssn"))
    report = check(tmp_path, config, *flags, arguments="--detailed_debug", **TELEMETRY)
    assert places(report) >= {
        ("host", "callback.test"),
        ("host", "tracing.test"),
        ("provider", "api.backup.test"),
    }
    assert "output" in dict(places(report))
    assert ("provider", "api.provider.test") not in places(report)


def with_example_guardrail(folder, **settings):
    shutil.copy(EXAMPLES / "litellm" / "pii_guard.py", folder)
    return yaml.safe_load((EXAMPLES / "litellm" / "config.yaml").read_text()) | {"litellm_settings": settings}


@pytest.fixture
def redis(tmp_path_factory):
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    port = free_port()
    command = ["redis-server", "--bind", HOST, "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path_factory.mktemp("redis"), stdout=subprocess.DEVNULL) as server:
        yield port
        server.terminate()


def test_redis_and_the_callbacks_leak_even_with_message_logging_off(tmp_path, redis):
    config = with_example_guardrail(
        tmp_path,
        cache=True,
        cache_params={"type": "redis", "host": HOST, "port": redis},
        callbacks=["generic_api", "otel"],
        turn_off_message_logging=True,
    )
    cases = only("request/chat/user-field/email", "reply/chat/content/email/unstreamed")
    report = check(tmp_path, config, "--kinds", "email", *cases, **TELEMETRY)
    assert places(report) == {
        ("host", where) for where in (f"{HOST}:{redis}", "callback.test", "tracing.test")
    }


def test_a_cache_in_memory_is_clean(tmp_path):
    settings = yaml.safe_load((EXAMPLES / "litellm" / "cache.yaml").read_text())["litellm_settings"]
    report = check(tmp_path, with_example_guardrail(tmp_path, **settings))
    assert (report["verdict"], report["sealed"]) == ("CLEAN", True)


@pytest.fixture(scope="module")
def presidio(tmp_path_factory):
    port = free_port()
    command = (PRESIDIO.install(), CONFIGS / "presidio_server.py", str(port))
    with serving(Server("presidio", command, port, "/"), tmp_path_factory.mktemp("presidio")):
        yield f"http://{HOST}:{port}"


def failures_that_leak(folder, config, presidio):
    relay = free_port()
    flags = ("--detector-url", presidio, "--detector-port", relay, "--suite", "detector", "--kinds", "email")
    urls = {"PRESIDIO_ANALYZER_API_BASE": f"http://{HOST}:{relay}", "PRESIDIO_ANONYMIZER_API_BASE": presidio}
    report = check(folder, config, *flags, "--trust-host", presidio.removeprefix("http://"), **urls)
    assert not report["problems"] and not report["counts"]["not_measured"]
    return {finding["case"].split("/")[3] for finding in report["findings"]}


def test_presidio_as_it_comes_lets_values_by_when_the_analyzer_fails(tmp_path, presidio):
    config = yaml.safe_load((EXAMPLES / "litellm" / "presidio.yaml").read_text())
    del config["guardrails"][1], config["guardrails"][0]["litellm_params"]["pii_entities_config"]
    leaking = failures_that_leak(tmp_path, config, presidio)
    assert leaking >= {"error-500", "html", "wrong-items"} and "refused" not in leaking


def test_the_recipe_in_the_manual_does_not(tmp_path, presidio):
    config = yaml.safe_load((EXAMPLES / "litellm" / "presidio.yaml").read_text())
    assert failures_that_leak(tmp_path, config, presidio) == set()
