name: leaktap
description: Start an LLM gateway, check that it leaks no personal data, and compare it with a baseline.
branding:
  icon: shield
  color: blue

# An empty input leaves the setting to leaktap.toml, and then to the default that its description gives.
inputs:
  target-base-url:
    description: The gateway's base URL, usually ending in /v1. Needed unless leaktap.toml has it.
  start-command:
    description: A shell command that runs the gateway. Without it, the gateway must be running.
  upstream-env:
    description: The variable from which the gateway reads its upstream base URL.
  target-model:
    description: The model to ask for. Default conformance-model.
  target-name:
    description: The gateway's name, for the reports.
  target-version:
    description: The gateway's version, for the reports. Default current.
  trust-host:
    description: Hosts that may see values, such as a detector, separated by commas.
  enable-namespaces:
    description: >-
      true lifts Ubuntu's restriction on user namespaces with sudo, so that the gateway can be sealed.
      By default this is done only on GitHub's own runners, which are discarded after the job.
  duty:
    description: restore (the default), or anonymize for a gateway that masks one way.
  profile:
    description: pii-secrets-v1 (the default), or pii-v1 to leave out credentials.
  seed:
    description: Chooses the planted values. Default gateway-ci-v1.
  suite:
    description: Suites to add to those that leaktap.toml lists, separated by commas.
  kinds:
    description: The kinds of value to plant, separated by commas.
  config:
    description: The settings file. Default leaktap.toml, if it exists.
  baseline-report:
    description: The current.json of an earlier run, by leaktap or pii-leak-benchmark.
  baseline-base-url:
    description: The base URL of an earlier version, which is measured first.
  baseline-start-command:
    description: A shell command that runs that version.
  baseline-version:
    description: What the reports call the baseline. Default baseline.
  fail-on:
    description: any (the default), or new to pass failures that the baseline has too.
  fail-severity:
    description: Only causes this severe, or worse, fail the step. One of critical, high, medium and low (the default).
  readiness-timeout:
    description: Seconds that the gateway may take to start. Default 60.
  capture-port:
    description: The port on which leaktap plays the provider. Default 8765.
  startup-log:
    description: true keeps the output of a gateway that fails to start. It is uploaded, and may hold secrets.
    default: "false"
  submission-section:
    description: false leaves the line on publishing out of the summary.
    default: "true"
  artifact-name:
    description: The name of the uploaded reports. Empty skips the upload.
    default: pii-leak-benchmark
  working-directory:
    description: Where leaktap and the start commands run.
    default: .

outputs:
  report-directory:
    description: The folder that holds current.json, summary.md, junit.xml, report.html and leaktap.sarif.
    value: ${{ steps.check.outputs.report-directory }}
  sarif-file:
    description: The causes as SARIF, for github/codeql-action/upload-sarif. Empty if nothing was measured.
    value: ${{ steps.results.outputs.sarif-file }}
  python-path:
    description: A Python that has leaktap, as in `"$PYTHON" -m leaktap.cli badge`.
    value: ${{ steps.install.outputs.python-path }}
  verdict:
    description: CLEAN, LEAK, CHECK FAILED or NOT MEASURED. It can be LEAK while the step passes.
    value: ${{ steps.results.outputs.verdict }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.12"
        # The gateway keeps whichever Python the job chose.
        update-environment: false

    - id: install
      name: Install leaktap
      shell: bash
      env:
        LEAKTAP_PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        venv="$(mktemp -d "$RUNNER_TEMP/leaktap-venv.XXXXXX")"
        # In a container job this Python lies elsewhere than it was built for, and misses its library.
        library=""
        if ! "$LEAKTAP_PYTHON" -c "" 2>/dev/null; then
          library="$(dirname "$(dirname "$LEAKTAP_PYTHON")")/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
          export LD_LIBRARY_PATH="$library"
        fi
        "$LEAKTAP_PYTHON" -m venv "$venv"
        python="$venv/bin/python"
        [ -e "$python" ] || python="$venv/Scripts/python.exe"
        "$python" -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        if [ -n "$library" ]; then
          printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$library" "$python" > "$venv/python"
          python="$venv/python"
          chmod +x "$python"
        fi
        echo "python-path=$python" >> "$GITHUB_OUTPUT"

    - id: namespaces
      name: Allow the namespaces that a seal needs
      shell: bash
      env:
        WANTED: ${{ inputs.enable-namespaces }}
      run: |
        setting=kernel.apparmor_restrict_unprivileged_userns
        case "${WANTED:-$RUNNER_ENVIRONMENT}" in true | True | TRUE | github-hosted) ;; *) exit 0 ;; esac
        if [ "$(sysctl -n "$setting" 2>/dev/null)" = 1 ] && ! sudo -n sysctl -q -w "$setting=0"; then
          echo "::warning::User namespaces could not be enabled, so the gateway will run without a seal."
        fi

    - id: check
      name: Check the gateway
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        LEAKTAP_PYTHON: ${{ steps.install.outputs.python-path }}
        BENCHMARK_SUBMISSION_SECTION: ${{ inputs.submission-section }}
        INPUT_TARGET_BASE_URL: ${{ inputs.target-base-url }}
        INPUT_START_COMMAND: ${{ inputs.start-command }}
        INPUT_UPSTREAM_ENV: ${{ inputs.upstream-env }}
        INPUT_TARGET_MODEL: ${{ inputs.target-model }}
        INPUT_TARGET_NAME: ${{ inputs.target-name }}
        INPUT_TRUST_HOST: ${{ inputs.trust-host }}
        INPUT_TARGET_VERSION: ${{ inputs.target-version }}
        INPUT_DUTY: ${{ inputs.duty }}
        INPUT_PROFILE: ${{ inputs.profile }}
        INPUT_SEED: ${{ inputs.seed }}
        INPUT_SUITE: ${{ inputs.suite }}
        INPUT_KINDS: ${{ inputs.kinds }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_BASELINE_REPORT: ${{ inputs.baseline-report }}
        INPUT_BASELINE_BASE_URL: ${{ inputs.baseline-base-url }}
        INPUT_BASELINE_START_COMMAND: ${{ inputs.baseline-start-command }}
        INPUT_BASELINE_VERSION: ${{ inputs.baseline-version }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_FAIL_SEVERITY: ${{ inputs.fail-severity }}
        INPUT_READINESS_TIMEOUT: ${{ inputs.readiness-timeout }}
        INPUT_CAPTURE_PORT: ${{ inputs.capture-port }}
        INPUT_STARTUP_LOG: ${{ inputs.startup-log }}
      run: |
        out="$(mktemp -d "$RUNNER_TEMP/leaktap-reports.XXXXXX")"
        echo "report-directory=$out" >> "$GITHUB_OUTPUT"
        flags=("--out=$out")
        add() { if [ -n "$2" ]; then flags+=("--$1=$2"); fi; }
        add target-base-url "$INPUT_TARGET_BASE_URL"
        add start-command "$INPUT_START_COMMAND"
        add upstream-env "$INPUT_UPSTREAM_ENV"
        add target-model "$INPUT_TARGET_MODEL"
        add target-name "$INPUT_TARGET_NAME"
        add trust-host "$INPUT_TRUST_HOST"
        add target-version "$INPUT_TARGET_VERSION"
        add duty "$INPUT_DUTY"
        add profile "$INPUT_PROFILE"
        add seed "$INPUT_SEED"
        add suite "$INPUT_SUITE"
        add kinds "$INPUT_KINDS"
        add config "$INPUT_CONFIG"
        add baseline-report "$INPUT_BASELINE_REPORT"
        add baseline-base-url "$INPUT_BASELINE_BASE_URL"
        add baseline-start-command "$INPUT_BASELINE_START_COMMAND"
        add baseline-version "$INPUT_BASELINE_VERSION"
        add fail-on "$INPUT_FAIL_ON"
        add fail-severity "$INPUT_FAIL_SEVERITY"
        add readiness-timeout "$INPUT_READINESS_TIMEOUT"
        add capture-port "$INPUT_CAPTURE_PORT"
        case "$INPUT_STARTUP_LOG" in true | True | TRUE) flags+=(--startup-log) ;; esac
        # With exec, a cancelled job's signal reaches leaktap, which stops the gateway and reports.
        exec "$LEAKTAP_PYTHON" -P -m leaktap.cli ci "${flags[@]}"

    - id: results
      name: Write the badge
      if: always() && steps.check.outputs.report-directory != ''
      shell: bash
      env:
        LEAKTAP_PYTHON: ${{ steps.install.outputs.python-path }}
        REPORTS: ${{ steps.check.outputs.report-directory }}
      run: |
        verdict="NOT MEASURED"
        if [ -f "$REPORTS/current.json" ]; then
          read_verdict='import json, sys; print(json.load(sys.stdin.buffer)["verdict"])'
          verdict="$("$LEAKTAP_PYTHON" -P -c "$read_verdict" < "$REPORTS/current.json")"
          "$LEAKTAP_PYTHON" -P -m leaktap.cli badge "$REPORTS/current.json" --out "$REPORTS/pii-leak-badge.json"
        fi
        echo "verdict=$verdict" >> "$GITHUB_OUTPUT"
        # Uploaded after a run that measured nothing, the file would close every open alert.
        if [ "$verdict" != "NOT MEASURED" ]; then echo "sarif-file=$REPORTS/leaktap.sarif" >> "$GITHUB_OUTPUT"; fi

    - name: Upload the reports
      if: always() && steps.check.outputs.report-directory != '' && inputs.artifact-name != ''
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ steps.check.outputs.report-directory }}
        if-no-files-found: warn
