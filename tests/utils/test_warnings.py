import sys
from types import ModuleType

import pytest

from breakeven.utils.warnings import warn


def test_a_warning_names_the_caller_and_wakes_no_lazy_module(monkeypatch):
    asked, lazy = [], ModuleType("lazy")
    lazy.__getattr__ = asked.append
    monkeypatch.setitem(sys.modules, "lazy", lazy)
    with pytest.warns(UserWarning, match="careful") as caught:
        exec(compile("warn('careful')", "<a notebook cell>", "exec"), {"warn": warn})
    assert caught[0].filename == "<a notebook cell>"
    assert asked == []
