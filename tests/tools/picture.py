"""Draw the README's picture from a real check of the bundled leaky gateway."""

import io
import re
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import DIMMED_MONOKAI

from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.options.settings import SELF, Settings, Target
from leaktap.cli.report.check import check_view
from leaktap.cli.report.terminal import show
from leaktap.fixtures.gateways import LEAKY, serve
from leaktap.fixtures.kinds import CHECK_KINDS
from leaktap.fixtures.suites import Plan

PATH = Path(__file__).parents[2] / "runbooks" / "images" / "check.svg"

if __name__ == "__main__":
    checked = run_check(
        Settings(target=Target(SELF), capture_port=0),
        Plan(seed="demo", kinds=CHECK_KINDS),
        gateway=partial(serve, LEAKY),
        command=["leaktap", "demo", "leaky"],
    )
    checked.report.target.url = "the bundled leaky gateway"
    console = Console(file=io.StringIO(), record=True, width=110, markup=False, highlight=False)
    show(console, check_view(checked.report, checked))
    picture = console.export_svg(title="leaktap demo leaky", theme=DIMMED_MONOKAI, unique_id="check")
    # rich's template fetches a font, which a picture in a README cannot do.
    PATH.write_text(re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL))
