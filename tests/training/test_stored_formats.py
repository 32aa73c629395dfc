"""What earlier releases stored must open, whole, for good. Add a folder for each new format; never change one."""

import json
import shutil

import numpy as np
import pytest
from commands import ROOT, final_state, train

import manege
from manege.agents.demos import store
from manege.training.runs import checkpoint

RUNS = sorted((ROOT / "tests" / "stored").iterdir())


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
