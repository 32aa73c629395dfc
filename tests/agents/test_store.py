import errno
import json
import os
import resource
from pathlib import Path
from unittest.mock import Mock

import lmdb
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from manege.agents.common.spaces import build_space, describe_space
from manege.agents.demos.store import DemonstrationError, Demonstrations, DemonstrationWriter, Steps

OBSERVATIONS = spaces.Dict(
    {"image": spaces.Box(0, 255, (3, 40, 40), np.uint8), "number": spaces.Box(-np.inf, np.inf, (2,))}
)
ACTIONS = spaces.Discrete(1000)


def observation(number):
    return {"image": np.full((3, 40, 40), number % 256, np.uint8), "number": np.array([number, -number], np.float32)}


def write(path, lengths=(3, 400, 1)):
    """Step i has the number i; the observation after episode e has -e."""
    with DemonstrationWriter(path, OBSERVATIONS, ACTIONS, {"policy": "test"}) as writer:
        for episode, length in enumerate(lengths):
            numbers = range(writer.n_steps, writer.n_steps + length)
            writer.add_episode([writer.pack(observation(n), n, n / 2) for n in numbers], observation(-episode), 1.0)
    return path


@pytest.fixture(scope="module", params=["on disk", "in memory"])
def store(tmp_path_factory, request):
    store = Demonstrations(write(tmp_path_factory.mktemp("store") / "demos"))
    if request.param == "in memory":
        store.unpack_if_small()
    return store


@pytest.mark.parametrize(("limit_mb", "n_disk_reads"), [(1, 1), (2, 0)])
def test_only_small_demonstrations_are_held_in_memory(monkeypatch, limit_mb, n_disk_reads):
    monkeypatch.setattr("manege.agents.demos.store.MAX_UNPACKED_MB", limit_mb)
    (store := Demonstrations(write("demos"))).unpack_if_small()
    monkeypatch.setattr(store, "_read", from_disk := Mock())
    store.read([5])
    assert from_disk.call_count == n_disk_reads


@given(st.lists(st.integers(0, 403), min_size=1, max_size=20))
def test_steps_are_read_in_any_order(store, indices):
    steps = store.read(indices)
    np.testing.assert_equal(
        steps.observations, {key: np.stack([observation(n)[key] for n in indices]) for key in OBSERVATIONS}
    )
    assert steps.actions.tolist() == indices == (2 * steps.rewards).tolist()


def test_no_steps_may_be_read_but_none_beyond_the_last(store):
    assert store.read([]).observations["image"].shape == (0, 3, 40, 40)
    with pytest.raises(IndexError, match="no step 404 among 404"):
        store.read([3, 404])


def test_the_rows_of_a_batch_are_packed_like_single_steps():
    observations = {key: np.stack([observation(n)[key] for n in range(4)]) for key in OBSERVATIONS}
    with DemonstrationWriter("demos", OBSERVATIONS, ACTIONS, {}) as writer:
        packed = writer.pack_rows(Steps(observations, np.arange(4), np.arange(4) / 2), [3, 1])
        assert packed == [writer.pack(observation(n), n, n / 2) for n in (3, 1)]
        writer.add_episode(packed, observation(0), None)


def test_the_observation_after_an_episodes_last_step_is_its_own(store):
    following, is_last = store.read_following(np.array([1, 2, 3, 402, 403]))
    assert following["number"][:, 0].tolist() == [2, 0, 4, -1, -2]
    assert is_last.tolist() == [False, True, False, True, True]


def test_it_is_compressed_and_may_be_open_twice(store):
    assert (store.path / "data.mdb").stat().st_size < len(Demonstrations(store.path)) * 3 * 40 * 40 / 10


def test_a_failed_recording_leaves_nothing_and_a_store_is_never_overwritten():
    with pytest.raises(KeyError), DemonstrationWriter("demos", OBSERVATIONS, ACTIONS, {}):
        raise KeyError
    assert not list(Path().iterdir())
    with pytest.raises(DemonstrationError, match="not empty"):
        write(write("demos"))


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("data.mdb", lambda content: content[:9000], "checksum"),
        ("demos.json", lambda content: content[:50], "damaged"),
        ("demos.json", lambda content: content.replace(b'"length": 400', b'"length": 900'), "episodes"),
        ("demos.json", lambda content: content.replace(b"[3, 40, 40]", b"[3, 20, 40]"), "do not match their spaces"),
        ("demos.json", lambda content: content.replace(b'"format": 1', b'"format": 99'), "newer release"),
    ],
)
def test_a_spoilt_store_is_refused(name, spoil, cause):
    path = Path(write("demos")) / name
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(DemonstrationError, match=cause):
        Demonstrations("demos")


@pytest.mark.parametrize(
    "space",
    [
        OBSERVATIONS,
        spaces.Box(np.array([-np.inf, 0.1]), np.array([3, np.inf]), dtype=np.float64),
        spaces.Box(-(2**62), 2**62, (), np.int64),
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([2, 5]),
        spaces.MultiBinary(3),
        spaces.MultiBinary([2, 3]),
    ],
)
def test_a_space_survives_strict_json(space):
    assert build_space(json.loads(json.dumps(describe_space(space), allow_nan=False))) == space


@pytest.mark.parametrize("is_link", [False, True])
def test_writing_touches_nothing_beside_the_store_but_its_own_dead_drafts(is_link):
    Path("mine").mkdir()
    Path("mine/notes").write_text("keep")
    if is_link:
        for name in (".demos.partial", ".demos.0123abcd.partial"):
            Path(name).symlink_to("mine", target_is_directory=True)
    else:
        Path("mine").rename(".demos.partial")
    Path(".demos.89abcdef.partial").mkdir()  # as a killed recording leaves it
    assert len(Demonstrations(write("demos"))) == 404
    assert [path.name for path in Path(".demos.partial").iterdir()] == ["notes"]
    assert not Path(".demos.89abcdef.partial").exists()


@pytest.mark.parametrize(
    ("error", "number", "words"),
    [
        (lmdb.ReadonlyError(f"data.mdb: {os.strerror(errno.EACCES)}"), errno.EACCES, os.strerror(errno.EACCES)),
        (lmdb.DiskError(f"data.mdb: {os.strerror(errno.ENOSPC)}"), errno.ENOSPC, os.strerror(errno.ENOSPC)),
        (lmdb.PanicError("MDB_PANIC: Update of meta page failed"), None, "MDB_PANIC"),
    ],
)
def test_a_failure_of_lmdb_keeps_its_cause_and_leaves_nothing(monkeypatch, error, number, words):
    monkeypatch.setattr(lmdb, "open", Mock(side_effect=error))
    with pytest.raises(OSError, match=words) as caught:
        write("demos")
    assert caught.value.errno == number and not list(Path().iterdir())


def test_a_write_that_is_cut_short_says_why():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (21_000, before[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            write("demos")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not list(Path().iterdir())
