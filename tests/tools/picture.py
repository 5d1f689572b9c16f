"""Draw the README's picture from a real run of `leaktap demo leaky`."""

import io
import re
from pathlib import Path
from unittest.mock import patch

from rich.console import Console
from rich.terminal_theme import DIMMED_MONOKAI

from leaktap.cli.commands import demo

PATH = Path(__file__).parents[2] / "runbooks" / "images" / "check.svg"

if __name__ == "__main__":
    console = Console(file=io.StringIO(), record=True, width=110, markup=False, highlight=False)
    with patch.object(demo, "open_console", return_value=console):
        demo.demo.main(["leaky"], standalone_mode=False)
    picture = console.export_svg(title="leaktap demo leaky", theme=DIMMED_MONOKAI, unique_id="check")
    # rich's template fetches a font, which a picture in a README cannot do.
    PATH.write_text(re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL))
