"""Stored runs and demonstrations keep their lane marks, and a new run takes them from what it learns from."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from commands import ROOT, read_json, train
from PIL import Image

import manege
from manege.training.evaluation.eval_setup import make_eval_configs
from manege.training.loop.expert import find_expert
from manege.training.loop.new_plan import new_plan
from manege.training.runs.folder import RunFolder
from manege.training.search.plan import SearchPlan

pytestmark = pytest.mark.usefixtures("no_curves")

OLD_RUNS = [ROOT / "tests" / "stored" / name for name in ("format-1", "driving-before-lane-marks")]
OLD = OLD_RUNS[0]
old_runs = pytest.mark.parametrize("old", OLD_RUNS, ids=lambda run: run.name)
TINY = (
    "--algo bc --env carla --town train-0 -n 32 "
    "--set env.birdview_size=16 env.time_limit=1 algo.batch_size=32 run.eval_every=0 run.video_every=0 run.threads=1"
)


def lane_marks(preset=None, algo="ppo_gail", **changes):
    changes = {key.replace("__", "."): value for key, value in changes.items()}
    return new_plan(algo, "carla", preset, None, changes).env["lane_marks"]


def write_hgail(episode, folder="gail_experts"):
    """hGAIL's layout, with empty birdviews."""
    (images := Path(folder, "route_00/ep_00/birdview_masks")).mkdir(parents=True)
    (images.parent / "episode.json").write_text(json.dumps(episode))
    Image.new("RGB", (16, 16)).save("empty.png")
    for step in episode["actions"]:
        shutil.copyfile("empty.png", images / f"{int(step):04d}_00.png")
    return folder


@pytest.fixture
def hgail():
    return write_hgail({"actions": {0: [1, 0], 1: [1, 0]}, "state": {0: [0] * 6, 1: [0] * 6}})


@pytest.fixture(scope="module")
def new_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("adopted") / "new"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(run.parent)
        patch.setattr("manege.training.loop.trainer.draw_curves", lambda *_: None)
        assert train(f"{TINY} run.demo_episodes=1 --run-dir {run}") == 0
    return run


@old_runs
def test_a_stored_policy_sees_painted_marks_in_its_environment_and_beside_a_new_one(old, new_run):
    settings = manege.load_policy(old).make_env().unwrapped.simulator.settings
    assert (settings.lane_marks, settings.car, settings.speed_limits) == ("painted", "mkz_2017", False)
    same = {"env.town": "test-0", "env.time_limit": 1, "env.route_length": 30, "env.route_junctions": 0}
    assert manege.run_evaluation(old, changes=same, episodes=1)["env_settings"]["lane_marks"] == "painted"
    both = {"old": manege.load_policy(old), "new": manege.load_policy(new_run)}
    for preset in (None, "default"):
        configs = make_eval_configs(both, None, preset, same)
        assert [configs[name].keys["lane_marks"] for name in both] == ["painted", "borders"]


@old_runs
def test_a_stored_run_resumes_with_them_from_its_folder_or_a_checkpoint_and_cannot_change_them(old, capsys):
    shutil.copytree(old, "run")
    for run in ("run", shutil.copytree(old / "checkpoints" / "step-000000000064", "alone")):
        assert train(f"--resume {run} --set env.car=mkz_2017 env.speed_limits=false --print-config") == 0
        assert yaml.safe_load(capsys.readouterr().out)["env"]["lane_marks"] == "painted"
    assert train("--resume run -n 96 --set env.lane_marks=borders") == 2
    assert "env.lane_marks (from painted to borders)" in capsys.readouterr().err


@old_runs
@pytest.mark.parametrize("preset", [None, "traffic_stages"])
def test_a_run_takes_them_from_stored_demonstrations_and_from_its_source_run(old, preset):
    assert lane_marks(preset) == "borders"
    assert lane_marks(preset, run__demos=str(old / "demos")) == lane_marks(preset, run__init_from=str(old)) == "painted"
    assert lane_marks(preset, run__demos=str(old / "demos"), env__lane_marks="Painted") == "painted"
    assert new_plan(None, None, None, None, {"run.init_from": str(old)}).env["lane_marks"] == "painted"


def test_the_camera_recipes_have_painted_marks_unless_their_demonstrations_have_borders(hgail):
    for algo, preset in (("bc", "cameras"), ("dagger", "cameras"), ("ppo_gail", "paper_cameras")):
        assert lane_marks(preset, algo) == "painted" and lane_marks(preset, algo, run__demos=hgail) == "borders"
    # With no birdview, the marks make no difference.
    assert lane_marks("rgb", run__demos=[hgail, str(OLD / "demos")], env__lane_marks="borders") == "borders"


def test_a_runs_own_store_passes_them_on_whether_copied_converted_or_merged(hgail):
    both = f"{OLD_RUNS[0]}/demos {OLD_RUNS[1]}/demos"
    for run, demos, marks in (("a", OLD / "demos", "painted"), ("b", hgail, "borders"), ("c", both, "painted")):
        assert train(f"{TINY} --demos {demos} --run-dir {run}") == 0
        assert manege.load_policy(run).settings.env["lane_marks"] == marks
        with pytest.raises(manege.InputError, match=f"had env.lane_marks={marks}"):
            lane_marks(run__demos=f"{run}/demos", env__lane_marks=({"painted", "borders"} - {marks}).pop())


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (f"--demos {OLD}/demos --set env.lane_marks=borders", "Leave the key out, or set env.lane_marks=painted"),
        (f"--demos {OLD}/demos --config borders.yaml", "You set env.lane_marks=borders"),
        ("--demos gail_experts --set env.lane_marks=painted", "gail_experts had env.lane_marks=borders"),
        (f"--init-from {OLD} --set env.lane_marks=borders", f"the run {OLD} had env.lane_marks=painted"),
        (f"--demos {OLD}/demos gail_experts", "and borders for the demonstrations in"),
        (f"--init-from {OLD} --demos gail_experts", "--record DIR --set env.lane_marks=painted"),
        ("--set demo_env.lane_marks=painted", "Remove lane_marks from demo_env"),
        ("--preset traffic_stages --set algo.curriculum.stages.1.env.lane_marks=painted", "from stage 1"),
    ],
)
def test_a_mismatch_is_refused_before_anything_is_written(hgail, flags, words, capsys):
    Path("borders.yaml").write_text("env: {lane_marks: borders}")
    assert train(f"--algo ppo_gail --env carla {flags} --run-dir run") == 2
    assert words in capsys.readouterr().err and not Path("run").exists()


def test_a_searchs_trials_take_them_too():
    for key, value in (("run.demos", OLD / "demos"), ("run.init_from", OLD)):
        keys = {"set": {key: str(value)}, "parameters": {"algo.gamma": [0.9, 0.95]}, "maximise": "eval/return"}
        assert SearchPlan(algorithm="ppo_gail", environment="carla", **keys).example().env["lane_marks"] == "painted"


def test_a_stored_expert_keeps_its_marks_whatever_the_learner_sees():
    def environment(preset=None, **changes):
        changes |= {"algo.expert": str(OLD), "env.birdview_size": 16, "env.town": "train-0"}
        plan, folder = new_plan("dagger", "carla", preset, None, changes), RunFolder(Path("run"))
        both = find_expert(plan, folder).env_plan(folder)
        views = [keywords for entry in both.settings.algo["env_wrapper"] for keywords in entry.values()]
        twins = [view["make_twin"]().unwrapped.simulator.settings.lane_marks for view in views if "make_twin" in view]
        return plan.env["lane_marks"], both.env["lane_marks"], twins

    assert environment() == ("painted", "painted", [])
    assert environment(**{"env.lane_marks": "borders"}) == ("borders", "borders", ["painted"])
    assert environment("rgb", **{"env.lane_marks": "borders"}) == ("borders", "painted", [])


def test_in_hgails_real_episode_the_state_is_made_to_hold_the_last_action(data):
    episode = read_json(data / "hgail" / "gail_experts" / "route_01" / "ep_00" / "episode.json")
    actions, states = (np.float32(list(episode[key].values())) for key in ("actions", "state"))
    np.testing.assert_equal(states[2:, :2], actions[:-2])  # as the server reported it

    assert train(f"{TINY} --demos {write_hgail(episode)} --run-dir run") == 0
    steps = (store := manege.Demonstrations("run/demos")).read(range(len(store)))
    read = steps.observations["state"]
    np.testing.assert_equal(steps.actions, actions)
    np.testing.assert_equal(read[:, :2], [[0, 0], *actions[:-1]])
    np.testing.assert_equal(read[:, 2:], states[:, 2:])
    np.testing.assert_equal(store.read_following(np.array([len(store) - 1]))[0]["state"][0, :2], actions[-1])
