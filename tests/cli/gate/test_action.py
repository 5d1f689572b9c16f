"""`action.yml` and the example pipelines."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from leaktap.cli.commands.checking import ci
from support.ci import ARTEFACTS, current, start_command, survivors
from support.cli import free_port

ROOT = Path(__file__).parents[3]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step.get("id", "upload"): step for step in ACTION["runs"]["steps"]}
PEERS_INPUTS = """target-base-url start-command upstream-env target-model target-version duty profile seed
baseline-base-url baseline-start-command baseline-version baseline-report artifact-name submission-section
startup-log""".split()  # noqa: SIM905


class Runner:
    """Runs the action's shell steps as GitHub would."""

    def __init__(self, inputs, known):
        defaults = {name: spec.get("default", "") for name, spec in ACTION["inputs"].items()}
        self.context = {f"inputs.{name}": value for name, value in (defaults | inputs).items()} | known

    def expand(self, text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: self.context[match[1]], text)

    def run(self, name, action_path=ROOT):
        step, outputs = STEPS[name], Path(f"{name}.outputs").resolve()
        outputs.touch()
        env = {name: self.expand(value) for name, value in step["env"].items()}
        env |= {
            "RUNNER_TEMP": os.getcwd(),
            "GITHUB_OUTPUT": str(outputs),
            "GITHUB_ACTION_PATH": str(action_path),
        }
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        cwd = self.expand(step.get("working-directory", "."))
        code = subprocess.run(shell, env=os.environ | env, cwd=cwd).returncode
        for line in outputs.read_text().splitlines():
            key, _, value = line.partition("=")
            self.context[f"steps.{name}.outputs.{key}"] = value
        return code

    def output(self, name):
        return self.expand(ACTION["outputs"][name]["value"])


def test_the_action_has_the_peers_inputs_and_outputs_and_uses_each():
    assert set(PEERS_INPUTS) <= ACTION["inputs"].keys()
    assert {"report-directory", "python-path"} <= ACTION["outputs"].keys()
    assert set(re.findall(r"inputs\.([\w-]+)", str(STEPS))) == ACTION["inputs"].keys()


def test_inputs_reach_the_shell_through_variables_only():
    assert not [name for name, step in STEPS.items() if "${{" in step.get("run", "")]
    flags = {flag for param in ci.params for flag in param.opts}
    added = re.findall(r'add (\S+) "\$(\w+)"', STEPS["check"]["run"])
    assert added
    for name, variable in added:
        assert f"--{name}" in flags and STEPS["check"]["env"][variable] == f"${{{{ inputs.{name} }}}}"


def test_the_steps_gate_a_leaky_gateway_and_leave_reports_to_upload():
    port, version = free_port(), '--it\'s "$(touch ran)" `touch ran`; *\nv2'
    inputs = {
        "target-base-url": f"http://127.0.0.1:{port}/v1",
        "start-command": start_command("regressed", port),
        "upstream-env": "UPSTREAM",
        "target-version": version,
    }
    runner = Runner(inputs, {"steps.install.outputs.python-path": sys.executable})
    assert (runner.run("check"), runner.run("results")) == (1, 0)
    reports = runner.output("report-directory")
    assert (runner.output("verdict"), current(reports)["target_version"]) == ("LEAK", version)
    assert set(os.listdir(reports)) >= ARTEFACTS | {"pii-leak-badge.json"}
    assert not Path("ran").exists() and survivors() == []
    assert (
        STEPS["upload"]["if"].startswith("always()")
        and runner.expand(STEPS["upload"]["with"]["path"]) == reports
    )


@pytest.mark.parametrize(
    ("wanted", "runner", "restricted", "lifted"),
    [
        ("", "github-hosted", 1, True),
        ("", "github-hosted", 0, False),
        ("false", "github-hosted", 1, False),
        ("", "self-hosted", 1, False),
        ("true", "self-hosted", 1, True),
    ],
)
def test_namespaces_are_enabled_on_githubs_runners_or_on_request(
    wanted, runner, restricted, lifted, monkeypatch
):
    """Both programs are stand-ins, and a `sudo` that fails must not fail the step."""
    for name, script in (("sysctl", f"echo {restricted}"), ("sudo", 'echo "$@" > asked; exit 1')):
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("RUNNER_ENVIRONMENT", runner)
    assert Runner({"enable-namespaces": wanted}, {}).run("namespaces") == 0
    assert Path("asked").exists() == lifted


def test_a_python_that_misses_its_library_works_in_later_steps():
    python = Path("tool cache/bin/python").resolve()
    python.parent.mkdir(parents=True)
    python.write_text(
        f'#!/bin/sh\ncase "$LD_LIBRARY_PATH" in "{python.parents[1]}/lib"*) ;; *) exit 127 ;; esac\n'
        'if [ "$2" = venv ]; then mkdir "$3/bin" && cp "$0" "$3/bin"; fi\n'
    )
    python.chmod(0o755)
    runner = Runner({}, {"steps.python.outputs.python-path": str(python)})
    assert runner.run("install") == 0
    assert subprocess.run([runner.output("python-path"), "-V"]).returncode == 0


def test_the_gitlab_example_is_a_valid_command_and_keeps_its_reports():
    job = yaml.safe_load((ROOT / "runbooks/examples/gitlab-ci.yml").read_text())["leaktap"]
    words = shlex.split(job["script"][-1])
    out = ci.make_context("ci", words[2:]).params["out"] or "pii-check"
    assert (job["artifacts"]["when"], job["artifacts"]["reports"]["junit"]) == ("always", f"{out}/junit.xml")


@pytest.mark.system
@pytest.mark.timeout(600)
def test_the_action_installs_leaktap_from_its_own_checkout():
    shutil.copytree(ROOT, "checkout", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "tests"))
    runner = Runner(
        {"target-base-url": "capture://self"}, {"steps.python.outputs.python-path": sys.executable}
    )
    assert runner.run("install", Path("checkout").resolve()) == 0
    assert (runner.run("check"), runner.run("results"), runner.output("verdict")) == (1, 0, "LEAK")


@pytest.mark.system
def test_actionlint_passes_the_example_workflow_and_the_actions_steps():
    path = os.pathsep.join([os.environ["PATH"], str(Path.home() / ".cache/leaktap/tools/bin")])
    assert shutil.which("actionlint", path=path) and shutil.which("shellcheck", path=path)
    subprocess.run(["git", "init", "--quiet"], check=True)
    shutil.copy(ROOT / "action.yml", "action.yml")
    workflows = Path(".github/workflows")
    workflows.mkdir(parents=True)
    # Only a local action has its inputs checked, and only a workflow has its steps checked.
    example, count = re.subn(r"OWNER/leaktap@\S+", "./", (ROOT / "runbooks/examples/github.yml").read_text())
    assert count
    (workflows / "example.yml").write_text(example)
    steps = {
        "on": {"workflow_call": {"inputs": {name: {"type": "string"} for name in ACTION["inputs"]}}},
        "jobs": {
            "action": {
                "runs-on": "ubuntu-latest",
                "outputs": {name: output["value"] for name, output in ACTION["outputs"].items()},
                "steps": ACTION["runs"]["steps"],
            }
        },
    }
    (workflows / "steps.yml").write_text(yaml.safe_dump(steps))
    linted = subprocess.run(["actionlint"], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert (linted.returncode, linted.stdout + linted.stderr) == (0, "")
