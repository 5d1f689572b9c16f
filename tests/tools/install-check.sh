#!/bin/sh
# Install leaktap as a user would, from a wheel and from a git URL, and run it outside the checkout.
set -eu
python=$1
root=$(pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$python" -m venv "$work/env"
pip() { "$work/env/bin/python" -m pip --quiet --disable-pip-version-check "$@"; }

try_the_command() (
  cd "$work"
  env/bin/leaktap --version
  env/bin/leaktap demo >demo.txt
  grep -q CLEAN demo.txt
  code=0
  env/bin/leaktap check --target-base-url capture://self --capture-port 0 \
    --json-out report.json --html report.html >check.txt || code=$?
  [ "$code" = 1 ]
  grep -q '"verdict": "LEAK"' report.json
  [ -f "$(env/bin/leaktap addon-path)" ]
  echo "installed from a wheel on $(env/bin/python --version): ok"
)

# A project that knows only the wheel: pytest finds the plugin, and mypy finds the types.
try_from_python() (
  pip install --no-compile pytest pytest-xdist mypy
  mkdir "$work/project"
  cd "$work/project"
  cp "$root/runbooks/examples/test_guard.py" "$root/tests/tools/outside_project.py" .
  ../env/bin/mypy --strict --cache-dir /dev/null . &
  ../env/bin/pytest -q -W error -n 2 test_guard.py outside_project.py || { wait; exit 1; }
  wait $!
)

git clone --quiet "$root" "$work/source"
pip wheel --no-deps --wheel-dir "$work/dist" "$work/source"
rm -rf "$work/source"
pip install "$work"/dist/leaktap-*.whl
try_the_command
try_from_python

pip uninstall --yes leaktap
pip install "git+file://$root"
(cd "$work" && [ -f "$(env/bin/leaktap addon-path)" ])
echo "installed from git: ok"

extras=$("$python" -c 'import sys, tomllib
print(",".join(tomllib.load(sys.stdin.buffer)["project"]["optional-dependencies"]))' <pyproject.toml)
pip install "$(echo "$work"/dist/leaktap-*.whl)[$extras]"
pip check
"$work/env/bin/python" -c 'import presidio_analyzer, presidio_anonymizer as a; a.AnonymizerEngine()'
echo "installed with $extras: ok"
