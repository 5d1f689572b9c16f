import subprocess
import sys
from importlib import import_module

import pytest

from leaktap.addon.proxy.postponed import postponing

HEAVY = {"heavy": ["double"], "heavy.inner": []}


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Imports a module with the given source while the package `heavy` is postponed."""
    (tmp_path / "heavy").mkdir()
    (tmp_path / "heavy/__init__.py").write_text("class Base: ...\ndef double(n): return 2 * n\n")
    (tmp_path / "heavy/inner.py").write_text("ANSWER = 42\n")
    (tmp_path / "heavy/light.py").write_text("ANSWER = 7\n")

    def run(source, modules=HEAVY):
        (tmp_path / "library.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        with postponing(modules):
            return import_module("library")

    yield run
    for name in ("library", "heavy", "heavy.inner", "heavy.light"):
        sys.modules.pop(name, None)


def test_a_module_is_imported_at_its_first_use(imported):
    library = imported("import heavy.inner\nfrom heavy import double\n")
    assert not sys.modules.keys() & HEAVY.keys()
    assert library.double(4) == 8
    assert library.heavy.inner.ANSWER == 42
    assert library.heavy.Base is import_module("heavy").Base


def test_a_module_of_a_postponed_package_is_imported_alone(imported):
    assert imported("from heavy.light import ANSWER\n").ANSWER == 7
    assert "heavy" not in sys.modules


def test_a_name_that_is_not_listed_is_the_real_one(imported):
    library = imported("from heavy import Base\nclass Child(Base): ...\n")
    assert library.Child.__bases__ == (sys.modules["heavy"].Base,)


def test_a_module_that_is_already_imported_stays(imported):
    imported("", {})
    heavy = import_module("heavy")
    with postponing(HEAVY):
        assert import_module("heavy") is heavy
    assert sys.modules["heavy"] is heavy


def test_a_missing_module_is_still_missing_and_leaves_no_stand_in(imported):
    with pytest.raises(ModuleNotFoundError, match=r"heavy\.gone"):
        imported("import heavy.gone\n", HEAVY | {"heavy.gone": []})
    assert not sys.modules.keys() & HEAVY.keys()


def test_the_capture_skips_parts_of_mitmproxy_which_then_still_work():
    script = """
import sys, leaktap.addon.server
assert not sys.modules.keys() & {"aioquic", "pyparsing", "ruamel.yaml", "mitmproxy.proxy.layers"}

from mitmproxy import command, eventsequence, optmanager
from mitmproxy.test.tflow import tflow
from leaktap.addon.proxy import internals
assert optmanager.parse("listen_port: 1") == {"listen_port": 1}
assert command.unquote("'a b'") == "a b"
assert type(next(eventsequence.iterate(tflow()))) is internals.HttpRequestHeadersHook
"""
    subprocess.run([sys.executable, "-W", "error::RuntimeWarning", "-c", script], check=True)
