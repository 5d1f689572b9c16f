"""A command is repeated only with the words that are known to be harmless."""

import random
import shlex
import string
from pathlib import Path

import pytest

from leaktap.cli.options.shell import shown_command
from support.cli import leaktap

WITH_A_PASSWORD = [
    "mysql -p{} -e 'select 1'",
    "redis-cli -p 6379 -a {} monitor",
    "curl -u elastic:{} http://localhost:9200",
    "curl -u gateway:x{} localhost:1",
    "DB_PASS={} python gateway.py",
    "export PGPASSWORD={}; psql",
    "docker run -e X={} image",
    "curl -H 'X-Thing: {}' localhost:1",
    """curl -d '{{"pw": "{}"}}' localhost:1""",
    'serve --settings="a {} b"',
    "psql postgres://me:{}@db.test/logs",
    "curl https://hooks.test/services/{}",
    "curl 'https://logs.test/?code={}'",
    "echo {} | login",
    "login {}",
    "sh -c 'login {}'",
    "login <<END\n{}\nEND",
    "login $(echo {})",
    "login --x 'unclosed {}",
    "login # the password is {}",
    "python gateway.py --db-password {}",
    "docker login --password {} registry.test",
    "bash -c 'DB_PASS={} serve'",
    "java -Dpw={} -jar app.jar",
]


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("app").mkdir()
    for name in ("gateway.py", "config.yaml", "app/main.py"):
        Path(name).write_text("class MaskingHandler:\n    password = 'hunter'\n")


@pytest.mark.parametrize("form", WITH_A_PASSWORD)
def test_no_password_is_repeated(form):
    draw = random.Random(form)
    alphabets = (string.ascii_lowercase, string.digits, string.ascii_letters + string.digits + "_.+/=")
    for password in ("".join(draw.choices(letters, k=size)) for letters in alphabets for size in (6, 9, 30)):
        assert password[2:] not in shown_command(form.format(password))


@pytest.mark.parametrize("password", ["a b;c d", "x && hunter", "it's | hunter", "--hunter 2"])
def test_a_quoted_password_is_one_word(password):
    assert shown_command(f"login -a {shlex.quote(password)} -v") == "login -a *** -v"


@pytest.mark.parametrize(
    "command",
    [
        "litellm --config config.yaml --port 4000",
        "python -m gateway --host 0.0.0.0 --port=4000 --workers 2",
        "cd app && exec uvicorn app.main:api >> out.log 2>&1",
        "PORT=8080 UPSTREAM=http://127.0.0.1:8765/v1 python gateway.py 4000",
        'redis-cli -p 6379 -a "$REDIS_PASSWORD"',
        "mysql -p$PW",
        "docker logs gateway",
        "docker compose up",
        "npm run dev",
        "NODE_ENV=production LITELLM_LOG=DEBUG litellm --model openai/gpt-4o --log-level=trace",
        "gunicorn --worker-class uvicorn.workers.UvicornWorker --timeout 1200 --pid run.pid app.main:api",
        "python gateway.py runserver --serve 4000 MaskingHandler",
        "sh -c 'cd . && exec python gateway.py'",
        "docker run --rm -p 4000:4000 --name edge ghcr.io/berriai/litellm:v1.80",
        "docker logs -f edge --since 10m",
        "kubectl logs deploy/edge --namespace payments",
    ],
)
def test_an_ordinary_command_is_repeated_whole(command):
    assert shown_command(command, [4000]) == command


@pytest.mark.parametrize(
    "form", ["login -a {}", "login --password {}", "python gateway.py hunter --token {}"]
)
def test_a_password_that_is_a_usual_word_is_not_repeated(form):
    shown = shown_command(form.format("gateway"))
    assert shown.endswith(" ***") and "hunter" not in shown


def test_a_variable_is_taken_from_the_environment_and_an_address_keeps_its_host():
    shown = shown_command("DB_PASS=hunter cache redis://:hunter@cache.test:6379/0 --token config.yaml")
    assert shown == 'DB_PASS="$DB_PASS" cache redis://***@cache.test:6379/0 --token ***'


def test_a_command_that_was_not_filled_in_is_never_run():
    Path("leaktap.toml").write_text("[exits]\nwatch_commands = ['touch ran ***']")
    ran = leaktap("check", "--target-base-url", "capture://self")
    assert ran.code == 2 and "Put the word back" in ran.words and not Path("ran").exists()
