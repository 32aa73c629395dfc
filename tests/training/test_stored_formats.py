"""What earlier releases stored must open, whole, for good. Add a folder for each new format; never change one."""

import json
import re
import shutil

import numpy as np
import pytest
from commands import ROOT, final_state, train
from strangers import edit_settings

import manege
from manege.agents.demos import store
from manege.training.common.plugins import import_class
from manege.training.config.migration import migrated
from manege.training.runs import checkpoint

RUNS = sorted(path.parent for path in (ROOT / "tests" / "stored").glob("*/demos"))


def test_the_current_formats_are_among_them():
    for pattern, current in (
        ("*/checkpoints/step-*/manifest.json", checkpoint.FORMAT),
        ("*/demos/demos.json", store.FORMAT),
    ):
        assert current in {json.loads(path.read_text())["format"] for path in RUNS[0].parent.glob(pattern)}


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_a_stored_run_acts_as_it_did_and_resumes(run):
    expected = json.loads((run / "expected.json").read_text())
    demonstrations = manege.Demonstrations(run / "demos")
    steps = demonstrations.read(range(len(demonstrations)))
    np.testing.assert_allclose(steps.actions[-4:], expected["expert"])
    actions, _ = manege.load_policy(run).predict(steps.observations, deterministic=True)
    np.testing.assert_allclose(actions[-4:], expected["policy"], atol=1e-5)

    shutil.copytree(run, "run")
    assert train("--resume run -n 96") == 0
    state = final_state("run")
    assert state["step"] == 96
    adam = state["training"]["parts"]["policy.optimizer"]["state"][0]
    assert adam["step"] == 3 * 2  # two of its three rollouts were stored


def test_a_run_that_names_classes_by_their_old_paths_opens_and_resumes():
    flags = "--algo manege:PPO --env CartPole-v1 -n 32 --set algo.n_steps=32 algo.batch_size=32 run.eval_every=0"
    assert train(f"{flags} algo.policy_kwargs.net_arch=[4] --run-dir run") == 0
    edit_settings({"algorithm": "manege.agents.ppo.algorithm:PPO"})
    assert isinstance(manege.load_policy("run").model, manege.PPO)
    assert train("--resume run -n 64") == 0 and final_state("run")["step"] == 64


@pytest.mark.parametrize(
    "old",
    [
        *(
            "beta:BetaPolicy",
            "packing.PackedRolloutBuffer",
            "ars:ARS",
            "bc:BC",
            "ddpg:DDPGPolicy",
            "dmc.policy:DMCPolicy",
        ),
        *("ba3c.networks:TensorpackCNN", "mpc.motion:MotionForecaster", "recurrent.policy:MlpLstmPolicy"),
        *("networks:FusionExtractor", "tasks.football.policy:FootballPolicy", "tasks.drone.problem:Catching"),
    ],
)
def test_a_class_path_of_release_0_1_is_migrated_wherever_it_stands(old):
    stored = migrated({"algo": {"policy_kwargs": {"some_class": f"manege.agents.{old}"}}})
    assert import_class(stored["algo"]["policy_kwargs"]["some_class"], object).__name__ == re.split("[.:]", old)[-1]
