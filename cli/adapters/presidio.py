"""Microsoft Presidio as a scanner for `leaktap evaluate`.

    leaktap evaluate --scanner-command 'python -m leaktap.cli.adapters.presidio'

It needs only the standard library and Presidio, so another environment's Python can run it by path.
"""

import argparse
import json
import os
import platform
import sys
from importlib import import_module, metadata, util
from typing import Any, TextIO

PROTOCOL = "pii-eval-adapter/1"
MODELS = ("en_core_web_lg", "en_core_web_md", "en_core_web_sm")

Message = dict[str, Any]


def selector_of(entity: str) -> str:
    """Presidio starts a national entity with its country: `US_SSN` belongs to `pii:us`."""
    country, _, rest = entity.partition("_")
    return f"pii:{country.lower()}" if len(country) == 2 and rest and country != "IP" else "pii:global"


class Adapter:
    """Presidio's default English recognisers, limited to the selectors that were asked for."""

    def __init__(self, init: Message, model: str | None, threshold: float) -> None:
        model = model or next((name for name in MODELS if util.find_spec(name)), MODELS[0])
        # Presidio would try to download a missing model, and its email recogniser a list of suffixes.
        if not (os.path.isdir(model) or util.find_spec(model)):
            raise LookupError(f"no spaCy model; install one with: python -m spacy download {model}")
        suffixes = import_module("tldextract.tldextract")
        vars(suffixes)["TLD_EXTRACTOR"] = suffixes.TLDExtract(suffix_list_urls=(), cache_dir=None)
        nlp = import_module("presidio_analyzer.nlp_engine").SpacyNlpEngine(
            [{"lang_code": "en", "model_name": model}]
        )
        self.analyzer = import_module("presidio_analyzer").AnalyzerEngine(nlp_engine=nlp)
        self.anonymizer = (
            import_module("presidio_anonymizer").AnonymizerEngine() if init["returnOutput"] else None
        )
        known = self.analyzer.get_supported_entities("en")
        self.entities = sorted(entity for entity in known if selector_of(entity) in init["activation"])
        self.model, self.threshold, self.limits = os.path.basename(model), threshold, init["limits"]

    def ready(self) -> Message:
        version = f"{metadata.version('presidio-analyzer')} ({self.model})"
        return {
            "type": "ready",
            "protocol": PROTOCOL,
            "scanner": {"id": "presidio", "version": version},
            "runtime": {"name": "python", "version": platform.python_version()},
            "activation": sorted({selector_of(entity) for entity in self.entities}),
            "offsetUnit": "unicode-code-points",
        }

    def scan(self, seq: int, text: str) -> Message:
        if len(text.encode()) > self.limits["maxInputBytes"]:
            return error("scan", "input-limit", seq=seq)
        results = self.analyzer.analyze(text, "en", self.entities, score_threshold=self.threshold)
        if len(results) > self.limits["maxFindings"]:
            return error("scan", "finding-limit", seq=seq)
        findings = [
            {"start": r.start, "end": r.end, "type": r.entity_type, "action": "redact"} for r in results
        ]
        output = {"output": self.anonymizer.anonymize(text, results).text} if self.anonymizer else {}
        return {"type": "result", "seq": seq, "findings": findings, **output}


def error(stage: str, code: str, **more: int) -> Message:
    return {"type": "error", "stage": stage, "code": code, **more}


def serve(requests: TextIO, replies: TextIO, model: str | None, threshold: float) -> int:
    adapter = None
    for line in requests:
        request = json.loads(line)
        starting = request["type"] == "init"
        if request["type"] == "shutdown":
            break
        try:
            if starting and request["protocol"] == PROTOCOL:
                adapter = Adapter(request, model, threshold)
                reply = adapter.ready()
            elif request["type"] == "scan" and adapter:
                reply = adapter.scan(request["seq"], request["text"])
            else:
                reply = error("init" if starting else "scan", "protocol-error")
        except Exception as failure:
            print(f"{type(failure).__name__}: {failure}", file=sys.stderr)
            if starting:
                reply = error("init", "initialization-failed")
            else:
                reply = error("scan", "scanner-error", seq=request["seq"])
        print(json.dumps(reply), file=replies, flush=True)
        if reply["type"] == "error":
            return 1
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=f"Presidio behind the protocol {PROTOCOL}.")
    parser.add_argument("--model", help="a spaCy model; by default the largest English one installed")
    parser.add_argument("--score-threshold", type=float, default=0.0, help="drop findings that score lower")
    options = parser.parse_args()
    # Libraries that print must not write into the protocol.
    replies, sys.stdout = sys.stdout, sys.stderr
    if not sys.stdin.isatty():
        return serve(sys.stdin, replies, options.model, options.score_threshold)
    init = {"activation": ["pii:global"], "returnOutput": False, "limits": {}}
    try:
        Adapter(init, options.model, options.score_threshold)
    except (ImportError, LookupError) as failure:
        print(f"Presidio cannot start: {failure}")
        return 1
    print("Presidio starts. Give this command to `leaktap evaluate --scanner-command`.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
