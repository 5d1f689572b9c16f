"""The options of `leaktap split`, and the run that they describe.

The aliases and the `V2_` variables are those of pii-leak-benchmark-v2.
"""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from leaktap.cli.measurements.split.profile import Scored, SplitRecipe
from leaktap.cli.measurements.split.run import check_label, prepare_folder, run_rows
from leaktap.cli.options import outputs
from leaktap.cli.options.addresses import check_url
from leaktap.cli.options.groups import CASES, REPORTS, TARGET, CaseOptions, RunOptions, ValueOptions
from leaktap.cli.options.option import changed
from leaktap.cli.options.plan import seed_or_random
from leaktap.cli.options.settings import SELF, Settings, settings_from
from leaktap.cli.options.values import HEADERS, NAMES, SWITCH, Choice, File, Number, Text
from leaktap.fixtures.gateways.policy import REFERENCE
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.split.axes import MIDPOINT, ORACLES, TWO_PART
from leaktap.fixtures.split.corpus import Corpus
from leaktap.spec.errors import LeaktapError, did_you_mean

_PEER_TIMEOUTS = {"V2_CLIENT_CONNECT_TIMEOUT": 5.0, "V2_CLIENT_READ_TIMEOUT": 10.0}
_BRIEF_SETTLE = 0.1
"""An exhaustive run has many times the traffic, during which late requests are heard anyway."""
_REDACTION = Choice("configured", "not-configured", "unknown")
"""The operator's word on whether the gateway is set to mask requests. It is recorded, not used."""


@dataclass(frozen=True, kw_only=True)
class SplitOptions(ValueOptions, RunOptions):
    gateway_url: str = TARGET.option(
        "", Text("URL", required=True), "The gateway's full chat completions URL, instead of its base URL."
    )
    target_model: tuple[str, ...] = changed(
        RunOptions, "target_model", aliases=("--model",), default=("test",)
    )
    capture_port: int = changed(RunOptions, "capture_port", aliases=("--upstream-port",))
    only: tuple[str, ...] = CASES.option(
        (), NAMES, "The reference policies to run (below), or a label for your gateway."
    )
    corpus: str = CASES.option(
        "classic",
        Choice("classic", "full"),
        "full adds every kind, reply field and API, and cuts the echo too.",
    )
    kinds: tuple[str, ...] = changed(CaseOptions, "kinds", help="Only these kinds of value.")
    oracle: str = CASES.option(MIDPOINT, Choice(*ORACLES), "Where values are cut.")
    exhaustive_splits: bool = CASES.option(False, SWITCH, f"Cut at every offset: --oracle {TWO_PART}.")
    partition_cap: int = CASES.option(
        6000,
        Number("N", whole=True),
        "Skip a family of cuts that needs more requests than this for one case.",
        variable="V2_PARTITION_CAP",
    )
    partial_emission: bool = CASES.option(
        False, SWITCH, "Also score pieces of a value, as a tier of their own."
    )
    out: Path | None = REPORTS.option(None, File("DIR"), "Write each row's report here, as NAME.json.")
    validate: bool = REPORTS.option(
        False, SWITCH, "Check reports against their schemas. Written ones always are."
    )


def run_split(options: SplitOptions) -> list[Scored]:
    if options.exhaustive_splits and "oracle" in options.given and options.oracle != TWO_PART:
        raise LeaktapError(
            f"--exhaustive-splits means --oracle {TWO_PART}, not {options.oracle}.", "Drop one of the two."
        )
    corpus = Corpus(
        seed=seed_or_random(options.seed),
        name=options.corpus,
        kinds=resolve(options.kinds) if options.kinds else (),
        realistic=options.values == "realistic",
        oracle=TWO_PART if options.exhaustive_splits else options.oracle,
        cap=options.partition_cap,
    )
    external = bool(options.given & {"gateway_url", "target_base_url"})
    names = _names(options.only, external)
    settings = _external(options, corpus) if external else _reference(options, names)
    variable = "V2_REQUEST_PATH_REDACTION"
    redaction = _REDACTION.read(os.environ.get(variable, "").strip() or "unknown", variable)
    if options.out:
        prepare_folder(options.out, names, filter(None, (options.json_out, options.html, options.save_flows)))
    outputs.prepare(options)
    recipes = [
        SplitRecipe(
            name=name,
            reference=not external,
            seed=corpus.seed,
            corpus=corpus.name,
            corpus_sha256=corpus.digest,
            oracle=corpus.oracle,
            partition_cap=corpus.cap,
            partial_emission=options.partial_emission,
            request_path_redaction=redaction if external else "configured",
            planned=corpus.planned,
        )
        for name in names
    ]
    return run_rows(settings, corpus, recipes)


def _names(only: tuple[str, ...], external: bool) -> list[str]:
    if external:
        if len(only) > 1:
            raise LeaktapError("With a gateway's URL, --only is its label.", "Give one name, without commas.")
        label = only[0] if only else "gateway"
        check_label(label)
        return [label]
    names = list(dict.fromkeys(name.lower() for name in only))
    if unknown := next((name for name in names if name not in REFERENCE), None):
        choices = f"They are {', '.join(REFERENCE)}. For a gateway of your own, add --gateway-url."
        raise LeaktapError(
            f"There is no reference policy called {unknown!r}.",
            f"{did_you_mean(unknown, REFERENCE)} {choices}".strip(),
        )
    return names or list(REFERENCE)


def _reference(options: SplitOptions, names: list[str]) -> Settings:
    """A reference gateway is told the capture's port, and sends nothing after its reply.

    It is on loopback and sends no key, whatever tunnel the environment is set up for.
    """
    if len(names) > 1 and (options.save_flows or options.web):
        raise LeaktapError("--save-flows and --web follow one gateway.", "Name one policy with --only.")
    options = replace(
        options,
        target_base_url=SELF,
        public_url="",
        capture_port=options.capture_port if options.attach or "capture_port" in options.given else 0,
        settle=options.settle if "settle" in options.given else 0.0,
    )
    settings = settings_from(options)
    return settings if settings.attach else replace(settings, capture_token="")


def _external(options: SplitOptions, corpus: Corpus) -> Settings:
    if options.gateway_url and "target_base_url" in options.given:
        raise LeaktapError(
            "--gateway-url and --target-base-url both name the gateway.", "Drop one of the two."
        )
    options = replace(options, target_header=(*_peer_headers(), *options.target_header))
    if "target_api_key" not in options.given and (key := os.environ.get("V2_GATEWAY_TOKEN", "").strip()):
        options = replace(options, target_api_key=key)
    if "timeout" not in options.given and any(map(os.environ.get, _PEER_TIMEOUTS)):
        parts = (
            Number("S").read(os.environ.get(name) or usual, name) for name, usual in _PEER_TIMEOUTS.items()
        )
        options = replace(options, timeout=sum(parts))
    if "settle" not in options.given and corpus.oracle != MIDPOINT:
        options = replace(options, settle=_BRIEF_SETTLE)
    if not (url := options.gateway_url):
        return settings_from(options)
    if url != SELF:
        check_url(url, "--gateway-url")
    path = urlsplit(url).path.rstrip("/")
    return settings_from(replace(options, target_base_url=url), exact=bool(path) and not path.endswith("/v1"))


def _peer_headers() -> tuple[tuple[str, str], ...]:
    """The messages never quote the variable, which may hold a key."""
    try:
        headers = json.loads(os.environ.get("V2_GATEWAY_HEADERS", "").lstrip("\ufeff").strip() or "{}")
    except (ValueError, RecursionError):
        headers = None
    if not isinstance(headers, dict) or any({"=", ":"} & set(name) or not name for name in headers):
        raise LeaktapError(
            "V2_GATEWAY_HEADERS is not a JSON object of headers.", 'Write it as {"x-name": "value"}.'
        )
    texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in headers.items()}
    return HEADERS.read(texts, "V2_GATEWAY_HEADERS")
