"""Compiled functions follow changes in the files that they import from."""

import importlib
import sys

import numpy as np
import pytest

HEADER = "from typing import NamedTuple\nfrom manege.envs.common.compiling import inlined, kernel\n"
FILES = {
    "far": "SCALE = 2\nclass Pair(NamedTuple):\n    a: int\n    b: int\n",
    "near": "from far import SCALE\n@inlined\ndef scaled(x):\n    return SCALE * x\n",
    "top": "from far import Pair\nfrom near import scaled\n@kernel\ndef run(pair, out):\n    out[0] = scaled(pair.a)\n",
}


@pytest.mark.parametrize(
    "name, old, new, expected",
    [("far", "= 2", "= 3", 3), ("near", "* x", "* x + 5", 7), ("far", "a: int\n    b", "b: int\n    a", 20)],
)
def test_the_cache_is_used_until_an_imported_file_changes(tmp_path, monkeypatch, name, old, new, expected):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(files):
        for module, text in files.items():
            (tmp_path / f"{module}.py").write_text(HEADER + text)
        importlib.invalidate_caches()
        try:
            top, out = importlib.import_module("top"), np.zeros(1)
            top.run(top.Pair(1, 10), out)
            return out[0], bool(top.run.stats.cache_hits)
        finally:
            for module in FILES:
                del sys.modules[module]

    assert run(FILES) == (2, False)
    assert run({}) == (2, True)
    assert run({name: FILES[name].replace(old, new)}) == (expected, False)
