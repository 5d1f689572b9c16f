# `make demo` and `make test` need only Python 3.11 or later. Each builds .venv on first use.

# The newest Python that can make a virtual environment. Override with `make PYTHON=...`.
PYTHON ?= $(shell sh tests/tools/find-python.sh)
VENV ?= .venv
BIN := $(VENV)/bin
TOOL := PYTHONPATH=tests $(BIN)/python

# The tests that reach mitmproxy's API, its flow files, or a library that it pins.
LIBRARY_TESTS := tests/addon tests/spec tests/cli/test_check.py tests/cli/engine/test_saved_flows.py \
	tests/cli/options/test_traffic.py

.PHONY: demo test test-gateways test-system test-install test-lowest lint verdicts gateways bench generated clean

demo: $(VENV)/.run ## Check two bundled gateways
	$(BIN)/leaktap demo

test: $(VENV)/.test ## The tests that need nothing but Python
	$(BIN)/pytest -q -n 2 --dist worksteal

test-gateways: $(VENV)/.test ## Install LLM-Shield-Proxy and measure it
	$(TOOL) -m gateways.launch shield --install-only
	$(BIN)/pytest -q -m gateway

test-system: $(VENV)/.test ## The tests that need Chromium, nginx or actionlint
	$(BIN)/pytest -q -m system

test-install: $(VENV)/.test ## Install from a wheel and from git, outside the checkout, and run that
	sh tests/tools/install-check.sh $(BIN)/python

test-lowest: .venv-lowest/.test ## What depends on library versions, on Python 3.11 with mitmproxy 11 and every floor
	.venv-lowest/bin/leaktap demo >/dev/null
	.venv-lowest/bin/pytest -q -n 2 --dist worksteal $(LIBRARY_TESTS)

lint: $(VENV)/.dev ## ruff on everything, mypy --strict on the source
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# mypy does not follow pyproject.toml's package-dir, so it gets the installed layout as links.
	@rm -rf .cache/mypy/leaktap && mkdir -p .cache/mypy/leaktap
	@for part in addon cli fixtures spec cli/api/*.py cli/api/py.typed; do ln -s ../../../$$part .cache/mypy/leaktap/; done
	MYPYPATH=.cache/mypy $(BIN)/mypy --strict -p leaktap

verdicts: $(VENV)/.test ## A whole default check of every bundled gateway of known behaviour
	$(TOOL) tests/tools/verdicts.py $(ARGS)

gateways: $(VENV)/.test ## Every real gateway: the results table, then the tests that need LiteLLM
	$(TOOL) -m gateways.table
	$(BIN)/pytest -q -m heavy --timeout 1800

bench: $(VENV)/.test ## leaktap beside pii-leak-benchmark. BENCH=--large adds 100,000 cases.
	@$(BIN)/python -m compileall -q addon cli fixtures spec
	$(TOOL) -m bench.compare $(BENCH)
	$(TOOL) tests/bench/split_vs_peer.py
	$(TOOL) tests/bench/logs.py
	$(TOOL) -m bench.seal

generated: $(VENV)/.test ## Rewrite the JSON Schemas and the command reference
	$(TOOL) tests/tools/schemas.py
	$(TOOL) tests/tools/reference.py

clean:
	rm -rf .venv .venv-* .cache build dist *.egg-info

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "leaktap needs Python 3.11 or later, with its venv module." >&2; exit 2; }
	$(PYTHON) -m venv $(VENV)

.venv-lowest/.test: pyproject.toml constraints.txt tests/tools/lowest.py
	@sh tests/tools/find-python.sh 11 >/dev/null || { echo "This needs Python 3.11 as well." >&2; exit 2; }
	"$$(sh tests/tools/find-python.sh 11)" -m venv $(@D)
	$(@D)/bin/python tests/tools/lowest.py > $(@D)/constraints.txt
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -c $(@D)/constraints.txt -e '.[test]'
	@touch $@

$(VENV)/.run: EXTRA :=
$(VENV)/.test: EXTRA := [test]
$(VENV)/.dev: EXTRA := [dev]
$(VENV)/.run $(VENV)/.test $(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.$(EXTRA)'
	@$(BIN)/python -m compileall -q addon cli fixtures spec
	@touch $@
