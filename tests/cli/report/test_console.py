"""A gateway's words in a CI log."""

import time

import pytest

from leaktap.cli.engine import progress
from leaktap.cli.report.terminal import open_console, show_blocks
from leaktap.cli.report.view import Facts
from leaktap.spec.text import printable


@pytest.mark.parametrize("command", ["::error::boom", "::stop-commands::x", "##[error]boom", "##vso[task.x]"])
def test_no_line_is_a_runners_command_wherever_it_wraps(capsys, command):
    for width in range(60, 120):
        show_blocks(open_console(), [Facts([("It said", f"{'a' * width} {command}")])])
    lines = [*capsys.readouterr().out.splitlines(), printable(f"  {command}")]
    assert sum(command[3:6] in line for line in lines) > 50
    assert not [line for line in lines if line.lstrip().startswith("::") or "##[" in line or "##vso[" in line]


def test_an_address_is_left_alone():
    assert printable("http://[::1]:80 and 2001:db8::1") == "http://[::1]:80 and 2001:db8::1"


def test_a_log_gets_a_line_of_progress_even_while_nothing_is_sent(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0.01)
    said = ""
    with progress.progress(30) as meter:
        meter(10)
        while "Measuring. 10 of 30 cases done in " not in said:
            time.sleep(0.01)
            said += capsys.readouterr().err
    assert "\x1b" not in said
