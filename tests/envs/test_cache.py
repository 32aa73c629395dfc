import dataclasses
import os
import runpy
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import manege
from manege.envs.common.cache import Cache
from manege.envs.common.compiling import compiled
from manege.envs.driving.map import towns
from manege.envs.driving.map.town_cache import cached_for_towns

ARRAYS = {"numbers": np.arange(50_000.0), "word": np.array("town")}  # 0.4 MB


@pytest.fixture
def cache(tmp_path, monkeypatch):
    Path("maker.py").write_text("SIZE = 1")
    monkeypatch.setattr("manege.envs.common.cache.IMPORTED_AT", time.time() + 600)
    return Cache(tmp_path)


def entries():
    return list(Path(os.environ["XDG_CACHE_HOME"], "manege", "made").glob("*"))


def test_an_entry_is_found_only_by_its_key_and_the_source_that_made_it(cache, tmp_path):
    cache.save(["town", 1], ARRAYS)
    np.testing.assert_equal(Cache(tmp_path).load(["town", 1]), ARRAYS)
    assert cache.load(["town", 2]) is None
    assert Cache(tmp_path, packages=("lmdb",)).load(["town", 1]) is None
    Path("maker.py").write_text("SIZE = 2")
    assert Cache(tmp_path).load(["town", 1]) is None


@pytest.mark.parametrize("is_made_first", [True, False])
def test_a_process_whose_source_was_edited_goes_without_the_cache(cache, tmp_path, is_made_first):
    cache.save("before", ARRAYS)
    os.utime("maker.py", (0, time.time() + 1200))
    cache = cache if is_made_first else Cache(tmp_path)
    cache.save("after", ARRAYS)
    assert cache.load("before") is None and len(entries()) == 1


def test_a_broken_link_among_the_sources_is_no_error(cache, tmp_path):
    cache.save("town", ARRAYS)
    Path("moved.py").symlink_to("nowhere.py")
    assert Cache(tmp_path).load("town")


@pytest.mark.parametrize("spoil", [lambda _: b"", lambda old: old[:-1], lambda old: old[:999] + b"?" + old[1000:]])
def test_a_damaged_entry_is_missed_and_replaced(cache, spoil):
    cache.save("town", ARRAYS)
    (entry,) = entries()
    entry.write_bytes(spoil(entry.read_bytes()))
    assert cache.load("town") is None
    cache.save("town", ARRAYS)
    assert cache.load("town") and entries() == [entry]


def test_a_folder_that_cannot_be_written_is_no_error(cache):
    Path(os.environ["XDG_CACHE_HOME"]).touch()
    cache.save("town", ARRAYS)
    assert cache.load("town") is None


@pytest.mark.parametrize("is_writable", [True, False])
def test_a_function_compiles_with_or_without_a_place_for_numbas_cache(monkeypatch, is_writable):
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    if not is_writable:  # files in the way stop root too
        Path("__pycache__").touch()
        Path(os.environ["XDG_CACHE_HOME"]).touch()
    Path("kernel.py").write_text("def double(x): return 2 * x")
    assert compiled(runpy.run_path("kernel.py", run_name="__main__")["double"])(2) == 4
    assert bool(list(Path().rglob("*.nbi"))) == is_writable


def test_a_download_with_nowhere_to_go_names_the_cure():
    Path(os.environ["XDG_CACHE_HOME"]).touch()
    with pytest.raises(manege.InputError, match="Set XDG_CACHE_HOME"):
        manege.load_policy("entity/project/run")


@pytest.mark.parametrize(("given", "used"), [("", ".cache"), ("relative", ".cache"), ("{home}/mine", "mine")])
def test_the_cache_does_not_move_with_the_working_folder(cache, tmp_path, monkeypatch, given, used):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", given.format(home=tmp_path / "home"))
    cache.save("town", ARRAYS)
    assert list(Path().rglob("made")) == [Path("home", used, "manege", "made")]


def test_the_entry_unused_for_longest_makes_room_and_a_large_one_is_not_kept(cache, monkeypatch):
    monkeypatch.setattr("manege.envs.common.cache.MAX_MB", 1)
    monkeypatch.setattr("manege.envs.common.cache.MAX_ENTRY_MB", 1)
    for key in ("used", "unused"):
        cache.save(key, ARRAYS)
    for entry in entries():
        os.utime(entry, (0, 0))
    cache.load("used")
    cache.save("new", ARRAYS)
    cache.save("large", {"numbers": np.zeros(200_000)})
    assert [key for key in ("used", "unused", "new", "large") if cache.load(key)] == ["used", "new"]


def test_a_town_from_the_cache_is_the_one_that_was_built(monkeypatch):
    def loaded():
        towns._generated_town.cache_clear()
        (town,) = towns.load_towns("test-5")
        network = town.network
        return town.name, network.segments, network.as_arrays(), town.surfaces, town.parking, town.road_map.signals

    built = loaded()
    monkeypatch.setattr(towns, "build_town", None)
    np.testing.assert_equal(loaded(), built)


class Inner(NamedTuple):
    size: int
    values: np.ndarray


class Outer(NamedTuple):
    inner: Inner
    flags: np.ndarray


def test_a_table_is_built_once_for_the_same_generated_towns_and_arguments():
    calls = []

    @cached_for_towns
    def build(some_towns, values) -> Outer:
        calls.append(len(some_towns))
        return Outer(Inner(len(some_towns), values), values > 0)

    (town,) = towns.load_towns("test-5")
    built, loaded = build([town], np.arange(3)), build([town], np.arange(3))
    np.testing.assert_equal(loaded, built)
    assert len(calls) == 1 and type(loaded.inner) is Inner and type(loaded.inner.size) is int
    build([town], np.arange(1, 4))
    build([town, town], np.arange(3))
    build([dataclasses.replace(town)], np.arange(3))  # as a file or a server's map of that name would be
    assert len(calls) == 4
