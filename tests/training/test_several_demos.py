"""`--demos` with several paths."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import train

import manege
from manege.training.config.resolve import resolve

pytestmark = pytest.mark.usefixtures("no_curves")

BC = "--algo bc --env CartPole-v1 --set algo.batch_size=1 run.eval_every=0 -n 32"


@pytest.fixture(autouse=True)
def _sources(_in_a_scratch_folder):
    manege.run_evaluation("random", "CartPole-v1", episodes=2, record="first")
    manege.run_evaluation("random", "CartPole-v1", episodes=3, seed=1, record="second")
    arrays = {"obs": np.arange(16.0).reshape(4, 4) / 100, "acts": np.array([0, 1, 1]), "indices": np.array([], int)}
    np.savez("foreign.npz", terminal=np.array([False]), **arrays)


def test_the_run_gets_one_store_with_every_episode_once(capsys):
    assert train(f"{BC} --demos first foreign.npz first/demos.json --demos second --run-dir run") == 0
    assert "more than once" in "".join(capsys.readouterr())
    first, second, merged = map(manege.Demonstrations, ("first", "second", "run/demos"))
    assert merged.episodes == [*first.episodes, {"length": 3, "return": None, "terminated": False}, *second.episodes]
    for source, start in ((first, 0), (second, len(first) + 3)):
        rows = np.arange(len(source))
        np.testing.assert_equal(merged.read(start + rows), source.read(rows))
        np.testing.assert_equal(merged.read_following(start + rows), source.read_following(rows))
    assert merged.read(len(first) + np.arange(3)).actions.tolist() == [0, 1, 1]


@pytest.mark.parametrize("fault", ["absent", "pendulum", "broken.npz"])
def test_a_refusal_names_the_source_at_fault(fault, capsys):
    manege.run_evaluation("random", "Pendulum-v1", episodes=1, record="pendulum")
    Path("broken.npz").write_bytes(b"PK not a zip")
    assert train(f"{BC} --demos first {fault} second --run-dir run") == 2 and not Path("run").exists()
    error = capsys.readouterr().err
    assert fault in error and str(Path("first").absolute()) not in error


@pytest.mark.parametrize("paths", ["first", "first second"])
def test_the_command_may_be_repeated_on_resuming_once_the_sources_are_gone(paths):
    assert train(f"{BC} --demos {paths} --run-dir run") == 0
    shutil.rmtree("first")
    assert train(f"{BC} --demos {paths} --resume run -n 64") == 0
    assert train("--resume run --demos second") == 2


def test_a_list_of_one_path_is_that_path():
    forms = ("first", Path("first"), [Path("first")], ("first",))
    stored = {resolve("bc", "CartPole-v1", changes={"run.demos": form}).run.demos for form in forms}
    assert stored == {str(Path("first").absolute())}


def test_each_path_of_a_strangers_run_needs_trust_if_it_would_be_read(stranger, capsys):
    assert train(f"{BC} --demos first second --run-dir run") == 0
    stranger()
    assert train("--resume run -n 64") == 0
    shutil.rmtree("run/demos")
    assert train("--resume run -n 96") == 2
    error = capsys.readouterr().err
    assert all(str(Path(name).absolute()) in error for name in ("first", "second"))
