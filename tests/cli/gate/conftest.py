import pytest

from support.ci import SMALL


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "leaktap.toml").write_text(SMALL)
