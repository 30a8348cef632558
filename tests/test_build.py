"""What `setup.py` refuses. `.ci/run` checks what the source distribution holds."""

import runpy
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import pytest


def test_free_threaded_python_is_refused_before_anything_is_compiled(monkeypatch):
    monkeypatch.setitem(sys.modules, "setuptools", SimpleNamespace(setup=pytest.fail))
    monkeypatch.setattr(sysconfig, "get_config_var", {"Py_GIL_DISABLED": 1}.get)
    with pytest.raises(SystemExit, match="does not build on free-threaded Python"):
        runpy.run_path(str(Path(__file__).parents[1] / "setup.py"))
