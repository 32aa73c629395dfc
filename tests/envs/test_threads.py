"""Sharing a batch among threads."""

import multiprocessing
import threading
import time

import numpy as np
import pytest

from manege.envs.common import threads
from manege.envs.common.threads import Splitter, spare_cores, thread_limit


def parts_of(splitter, n_envs, seconds=0.0):
    parts = []
    splitter.run(lambda envs: parts.append(envs.tolist()) or time.sleep(seconds), np.arange(n_envs))
    return sorted(parts)


def meet_in_threads():
    barrier = threading.Barrier(3, timeout=20)
    Splitter(3).run(lambda envs: barrier.wait(), np.arange(3))


@pytest.mark.parametrize(("n_envs", "parts"), [(7, [[0, 1], [2, 3], [4, 5, 6]]), (2, [[0], [1]]), (0, [[]])])
def test_each_environment_is_in_one_part(n_envs, parts):
    assert parts_of(Splitter(3), n_envs) == parts


def test_an_error_in_any_part_is_raised_once_all_have_finished():
    def work(envs):
        time.sleep(0.02 * envs[0])
        done.append(envs[0])
        if envs[0] == failing:
            raise KeyError(failing)

    for failing in range(3):
        done = []
        with pytest.raises(KeyError, match=str(failing)):
            Splitter(3).run(work, np.arange(3))
        assert sorted(done) == [0, 1, 2]


def test_the_automatic_number_follows_the_work_the_cores_and_the_limit(monkeypatch):
    monkeypatch.setattr(threads, "spare_cores", lambda: 3)
    splitter = Splitter(0)
    counts = [len(parts_of(splitter, 100, 0.002)) for _ in range(12)]
    assert counts[0] == 1 and counts[-1] == 3
    with thread_limit(1):
        assert len(parts_of(splitter, 100, 0.002)) == 1
        assert len(parts_of(Splitter(2), 100)) == 2


def test_a_rank_gets_one_core(monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert spare_cores() == 1


def in_a_worker():
    meet_in_threads()
    assert spare_cores() == 1


def test_parts_run_at_once_even_after_a_fork():
    meet_in_threads()
    child = multiprocessing.get_context("fork").Process(target=in_a_worker)
    child.start()
    child.join()
    assert child.exitcode == 0
