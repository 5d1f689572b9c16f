"""`leaktap init`: the file fits the gateway, says what it leaves out, and holds no key."""

import re
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from leaktap.cli.gate.starter import OFFERS
from leaktap.cli.options.file import parse
from leaktap.fixtures.gateways import SOUND
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.kinds import CHECK_KINDS
from support.cli import free_port, gateway, leaktap

CONFIG = Path("leaktap.toml")
USUAL = [kind.name for kind in CHECK_KINDS]


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(policy, *more):
    with gateway(CATALOGUE[policy].policy if isinstance(policy, str) else policy) as flags:
        ran = leaktap("init", *flags, "--settle-seconds", 0, *more)
    assert ran.code == 0, ran.words
    return ran.words, tomllib.loads(CONFIG.read_text())


def test_a_sound_gateway_is_not_narrowed_and_the_file_alone_checks_it():
    with gateway(SOUND) as flags:
        ran = leaktap("init", *flags, "--settle-seconds", 0)
        assert leaktap("check", "--only", "restore/chat/content/email").code == 0
    text = CONFIG.read_text()
    settings = tomllib.loads(text)
    assert (settings["kinds"], settings["duty"]) == (USUAL, "restore") and "Narrowed" not in ran.words

    assert settings["no_blocks"] is True

    switched_on = re.sub(r"(?m)^# (?=\w+ = )", "", text)
    assert parse(switched_on, CONFIG).values["quick"]
    assert all(f"\n{key} = " in switched_on for offer in OFFERS for key in offer.settings)


def test_it_keeps_a_kind_that_the_gateway_misses_and_says_what_it_narrowed():
    policy = replace(CATALOGUE["anonymizes"].policy, detect=CATALOGUE["misses-phones"].policy.detect)
    words, settings = init(replace(policy, routes=("/chat/completions",)))
    assert (settings["kinds"], settings["duty"]) == (USUAL, "anonymize")
    assert "Misses It let phone through" in words and "Narrowed It gave no value back" in words
    assert "Routes /chat/completions. It lacks /responses" in words


def test_a_gateway_that_blocks():
    words, settings = init("blocks-with-422")
    assert (
        "Masks nothing Blocks email" in words and settings["kinds"] == USUAL and "no_blocks" not in settings
    )


def test_a_gateway_that_knows_nothing_is_left_to_fail_and_no_key_is_written():
    secret = "s3cret-of-ours-123"
    flags = ("--target-api-key", secret, "--target-header", f"X-Settings={secret}")
    flags += ("--watch-command", "true -pHunter2", "--flush-seconds", 0)
    with gateway(replace(SOUND, detect=lambda _: [])) as (_, url, *port):
        ran = leaktap("init", "--target-base-url", f"{url}?api-version=1&code=Hunter2", *port, *flags)
    settings = tomllib.loads(CONFIG.read_text())
    assert (settings["kinds"], settings["target"]["base_url"]) == (USUAL, f"{url}?api-version=1")
    assert "the check will fail" in ran.words and secret not in ran.words + CONFIG.read_text()
    assert "Hunter2" not in ran.words + CONFIG.read_text() and "which reads `true -p***`" in ran.words


def test_it_never_overwrites_and_writes_nothing_for_a_gateway_that_is_down():
    flags = ("--target-base-url", f"http://127.0.0.1:{free_port()}/v1", "--capture-port", 0)
    ran = leaktap("init", *flags)
    assert ran.code == 2 and "unreachable" in ran.words and not CONFIG.exists()
    CONFIG.write_text("ours")
    ran = leaktap("init", *flags)
    assert (ran.code, CONFIG.read_text()) == (2, "ours") and "never overwrites" in ran.words
