"""Real applications, each checked in a seal, from a copy of its project folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from gateways.install import OPEN_WEBUI, SUPPORT_BOT, Environment
from gateways.libraries import RUN_SECONDS
from gateways.process import free_port
from gateways.products import CONFIGS, EXAMPLES

_BOT = EXAMPLES / "support-bot"


class Application(NamedTuple):
    """`project` is a folder with a `leaktap.toml`, or that file alone. `patch` is a diff in the folder."""

    environment: Environment
    project: Path
    patch: str = ""

    def check(self, *flags: object) -> subprocess.CompletedProcess[str]:
        path = f"{self.environment.install().parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | {"PATH": path, "WEBUI_PASSWORD": "not-a-real-password-1"}
        command = [sys.executable, "-m", "leaktap.cli", "check", "--capture-port", "0"]
        command += ["--readiness-timeout", "600", *map(str, flags)]
        with TemporaryDirectory(prefix="application-") as folder:
            self._copy_to(Path(folder))
            return subprocess.run(
                command, cwd=folder, env=env, capture_output=True, text=True, timeout=RUN_SECONDS, check=False
            )

    def _copy_to(self, folder: Path) -> None:
        settings = folder / "leaktap.toml"
        if self.project.is_dir():
            shutil.copytree(self.project, folder, dirs_exist_ok=True)
        else:
            shutil.copy(self.project, settings)
        settings.write_text(settings.read_text().replace("8000", str(free_port())))
        if self.patch:
            subprocess.run(["git", "apply", "-p0", self.patch], cwd=folder, check=True)


APPLICATIONS = {
    "support-bot": Application(SUPPORT_BOT, _BOT),
    "support-bot-mended": Application(SUPPORT_BOT, _BOT, "fix.diff"),
    "open-webui": Application(OPEN_WEBUI, CONFIGS / "open-webui.toml"),
}
