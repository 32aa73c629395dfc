import os
from pathlib import Path

import numpy as np
import pytest

from manege.envs.cache import Cache
from manege.envs.driving import towns

ARRAYS = {"numbers": np.arange(50_000.0), "word": np.array("town")}  # 0.4 MB


@pytest.fixture
def cache(tmp_path):
    Path("maker.py").write_text("SIZE = 1")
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


def test_the_entry_unused_for_longest_makes_room_and_a_large_one_is_not_kept(cache, monkeypatch):
    monkeypatch.setattr("manege.envs.cache.MAX_MB", 1)
    monkeypatch.setattr("manege.envs.cache.MAX_ENTRY_MB", 1)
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
        return town.name, vars(town.network), town.surfaces, town.road_map.signals

    built = loaded()
    monkeypatch.setattr(towns, "build_town", None)
    np.testing.assert_equal(loaded(), built)
