"""A gateway's words in a CI log."""

import pytest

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
