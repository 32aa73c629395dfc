"""Curricula from the command line."""

import shutil
from pathlib import Path

import maps
import numpy as np
import pytest
from commands import DRIVE, GAIL, ROBOTS, evaluate, final_state, learned, place, read_json, train
from PIL import Image

import manege
from manege.training.config.recipes import all_recipes
from manege.training.config.resolve import resolve
from manege.training.curriculum import fit

pytest.importorskip("mujoco")

SMALL = "--set algo.policy_kwargs.net_arch=[8,8] algo.batch_size=8 algo.learning_starts=40"
SMALL += " run.eval_every=0 run.video_every=0"
LEO = f"--algo ddpg_curriculum --env leo --n-envs 2 {SMALL} env.time_limit=1.5 algo.curriculum.test_every=2"
BY_STEPS = " ".join(f"algo.curriculum.stages.{stage}.{key}" for stage in (0, 1) for key in ("steps=96", "until=null"))
THREE_STAGES = f"--preset three_stages {LEO} {BY_STEPS}"
LEDGE = f"--algo td3 --env toys:Ledge-v0 {SMALL}"


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.slow
def test_a_run_resumes_exactly_in_every_stage(workers):
    flags = f"{THREE_STAGES} run.checkpoint_every=32 run.keep_checkpoints=99 -n 320 --workers {workers}"
    assert train(f"{flags} --run-dir run") == 0
    stages = {row["global_step"]: row["curriculum/stage"] for row in learned("run")}
    for step, stage in [(192, 2)] if workers else [(64, 0), (96, 1), (160, 1), (192, 2), (256, 2)]:
        assert stages[step] == stage and train(f"--resume {place(step)} --run-dir {step}") == 0
        np.testing.assert_equal(final_state(str(step)), final_state("run"))
        assert learned(str(step)) == learned("run")


def test_a_run_resumes_exactly_while_it_hangs_in_the_harness_and_after():
    flags = f"{LEO} algo.curriculum.stages.0.steps=192 run.checkpoint_every=96 run.keep_checkpoints=9 -n 384"
    assert train(f"{flags} --run-dir run") == 0
    damage = {row["global_step"]: row["curriculum/damage"] for row in learned("run")}
    assert damage[192] == 0 < damage[384] and any(row.get("test/held", 0) > 0.3 for row in learned("run"))
    for step in (96, 288):
        assert train(f"--resume {place(step)} --run-dir {step}") == 0
        np.testing.assert_equal(final_state(str(step)), final_state("run"))


def test_a_run_that_is_too_short_to_leave_the_harness_still_runs_and_says_so(caplog):
    assert train(f"{LEO} -n 32") == 0 and "ended in stage 0" in caplog.text


def test_a_run_of_an_earlier_release_acts_as_it_did_and_goes_on_as_it_would_have(root):
    shutil.copytree(root / "tests" / "stored" / "leo-before-harness", "run")
    expected = read_json("run/expected.json")

    def actions(step):
        return manege.load_policy(place(step)).predict(np.float32(expected["observations"]), deterministic=True)[0]

    np.testing.assert_allclose(actions(96), expected["actions_at_96"], atol=1e-6)
    assert train("--resume run") == 0 and learned("run")[-1]["curriculum/stage"] == 2  # which reassessed the buffer
    np.testing.assert_allclose(actions(160), expected["actions_at_160"], atol=1e-4)


@pytest.mark.slow
def test_leo_learns_to_stride_in_the_harness_with_no_fall():
    flags = "--algo ddpg_curriculum --env leo --seed 100 -n 16_000 --run-dir run --set run.threads=1 run.eval_every=0"
    assert train(f"{flags} run.video_every=0 algo.curriculum.stages.0.steps=15_900") == 0
    tests = [row for row in learned("run") if "test/held" in row]
    assert tests[-1]["curriculum/damage"] == 0 and tests[0]["test/held"] > 0.3
    assert any(row["test/distance"] > 0.25 * row["test/duration"] and row["test/held"] < 0.1 for row in tests)


def test_a_run_logs_its_damage_shows_its_stages_as_bands_and_is_judged_on_the_last(capsys):
    assert train(f"{THREE_STAGES} -n 400 --run-dir run") == 0
    assert (
        "Step 192: on to stage 2" in capsys.readouterr().out and read_json("run/status.json")["simulator"] == "mujoco"
    )
    buffer = final_state("run")["training"]["replay_buffer"]["arrays"]
    assert learned("run")[-1]["curriculum/damage"] == (buffer["dones/"] - buffer["timeouts/"]).sum() > 3
    colours = {
        colour for count, colour in Image.open("run/curves.png").convert("RGB").getcolors(1 << 24) if count > 9000
    }
    assert {int(np.argmax(colour)) for colour in colours - {(255, 255, 255)}} == {0, 1, 2}  # a red, green and blue band
    assert evaluate("run --episodes 2 --json out.json --video walk.mp4") == 0
    assert read_json("out.json")["env_settings"]["task"] == "walking" and Path("walk.mp4").stat().st_size > 1000


def test_where_episodes_cannot_be_saved_they_restart_in_the_stage_that_the_run_was_in():
    stages = "algo.curriculum.stages=[{steps: 8}, {env: {wage: 2}}]"
    assert train(LEDGE, stages, "-n", 22, "--run-dir", "run") == 0 and train("--resume run -n 30") == 0
    wages = final_state("run")["training"]["replay_buffer"]["arrays"]["observations/"][:30, 0, 0]
    assert wages.tolist() == [1] * 12 + [2] * 18


@pytest.mark.slow
def test_traffic_thickens_in_stages_under_gail_and_resumes_exactly_between_two():
    flags = f"{GAIL} --preset traffic_stages --set demo_env.time_limit=2 algo.curriculum.stages.0.steps=64"
    flags += " algo.curriculum.stages.1.steps=192 run.checkpoint_every=64 run.keep_checkpoints=99 run.eval_every=0"
    assert train(f"{flags} -n 448 --run-dir run") == 0 and train(f"--resume {place(128)} --run-dir copy") == 0
    np.testing.assert_equal(final_state("copy"), final_state("run"))

    stages = resolve("ppo_gail", "carla", "traffic_stages").stages
    venv = manege.make_vec_env(
        "carla", 2, seed=0, town="train-0", time_limit=0.5, stages=[{"walkers": 3}, {"walkers": 9}]
    )
    venv.reset()
    venv.set_attr("stage", 1)
    counts = []
    for _ in range(6):
        venv.step(np.stack(venv.env_method("expert_action")))
        counts += [int(simulator.world.actors.is_walker.sum()) for simulator in venv.get_attr("simulators")[0].values()]
    assert counts == [6] * 4 + [18] * 2 and stages[0]["walkers"] < stages[1]["walkers"]


def test_a_new_run_takes_a_stages_town_from_its_teachers_folder():
    Path("town.xodr").write_text(maps.STRAIGHT)
    stages = "algo.curriculum.stages=[{steps: 8, env: {town: town.xodr, route_length: 50, route_junctions: 0}}, {}]"
    flags = f"--algo ppo --n-envs 1 -n 16 --run-dir run {DRIVE} algo.n_steps=8 algo.batch_size=8 run.eval_every=0"
    assert train(flags, stages) == 0
    Path("town.xodr").unlink()
    assert train("--init-from run -n 16 --run-dir next --set run.eval_every=0 run.video_every=0") == 0


def test_a_network_is_fitted_to_the_least_damaged_runs_and_then_switches_by_itself(capsys, monkeypatch):
    monkeypatch.setattr("manege.agents.methods.curriculum.fitting.fit_switch.__defaults__", (600,))
    Path("plan.yaml").write_text(
        "algo:\n  curriculum:\n    stages: [{steps: 1, env: {length: 2}}, {env: {length: 4}}]\n"
        "    test_every: 1\n    target: {measure: length, at_least: 4, tests: 3}\n    stop: true\n"
    )
    flags = f"{LEDGE} algo.learning_starts=1000 -n 200"
    for seed, steps in enumerate((2, 2, 60)):
        assert train(f"{flags} --config plan.yaml --seed {seed} --set algo.curriculum.stages.0.steps={steps}") == 0
    assert fit.main(["runs", "--out", "network.yaml"]) == 0 and "best 2 of 3 runs" in capsys.readouterr().out
    assert train(f"{flags} --config network.yaml -n 40 --run-dir fitted") == 0
    assert 0 < learned("fitted")[-1]["curriculum/start_of_stage_1"] <= 4
    assert fit.main(["fitted", "--out", "other.yaml"]) == 2 and fit.main(["runs", "--out", "network.yaml"]) == 2


def test_the_shipped_leo_walks(root):
    summary = manege.run_evaluation(root / "pretrained" / "ddpg_curriculum-leo", episodes=5, seed=1)["summary"]
    assert summary["success"]["mean"] >= 0.8 and summary["distance"]["mean"] > 13


@pytest.mark.parametrize(("preset", "metres"), [(None, 14.55), ("perturbed", 12.31)])
def test_the_first_shipped_leo_still_walks_as_it_did(root, preset, metres):
    """It is also the teacher of benchmarks/gail_leo.py."""
    result = manege.run_evaluation(root / "tests" / "stored" / "leo-first-policy", preset=preset, episodes=2, seed=1)
    assert result["summary"]["success"]["mean"] == 1
    assert result["summary"]["distance"]["mean"] == pytest.approx(metres, abs=0.7)
    assert (result["env_settings"]["joint_friction"] > 0) == (preset == "perturbed")


def test_rewards_are_reassessed_as_training_pays_them_whatever_validation_pays():
    stages = "algo.curriculum.stages=[{steps: 8, env: {wage: 2}}, {reassess: true}]"
    assert train(LEDGE, stages, "eval_env.wage=50", "-n", 16, "--run-dir", "run") == 0
    assert final_state("run")["training"]["replay_buffer"]["arrays"]["rewards/"][:16, 0].tolist() == [1, 2, 3, 4] * 4


@pytest.mark.parametrize(
    "flags",
    [
        "tqc --set algo.learning_starts=10 algo.batch_size=8 algo.policy_kwargs.net_arch=[8]",
        "recurrent_ppo --set algo.n_steps=8 algo.batch_size=8 algo.n_epochs=1 algo.policy_kwargs.lstm_hidden_size=8",
    ],
)
def test_unusual_networks_are_tested_and_renewed(flags):
    stages = "algo.curriculum.stages=[{until: {measure: return, at_most: 0}}, {networks: false}]"
    more = "env.max_episode_steps=4 algo.curriculum.test_every=4 run.eval_every=0"
    assert train(f"--env Pendulum-v1 -n 32 --run-dir run --algo {flags} {more}", stages) == 0
    assert learned("run")[-1]["curriculum/stage"] == 1


def test_every_preset_with_stages_can_be_built():
    for recipe in all_recipes():
        for preset in recipe.presets if recipe.environment in ROBOTS else ():
            settings = resolve(recipe.algorithm, recipe.environment, preset)
            assert all(manege.make_env(recipe.environment, **settings.env | keys) for keys in settings.stages)
    paper = resolve("ddpg_curriculum", "leo", "paper")
    assert [stage["steps"] for stage in paper.settings.algo["curriculum"]["stages"]] == [20_000, 30_000, None]
    defaults = resolve("ddpg_curriculum", "Pendulum-v1").settings.algo
    assert {key for key in defaults if paper.settings.algo[key] != defaults[key]} <= {
        "curriculum",
        "buffer_size",
        "policy_kwargs",
    }
    assert [paper.settings.algo["policy_kwargs"][key] for key in ("layer_norm", "value_scale")] == [False, 1]
    assert not paper.settings.algo["curriculum"]["stop"] and not any("harness" in keys for keys in paper.stages)


@pytest.mark.parametrize(
    ("flags", "curriculum", "words"),
    [
        (LEO, "stages: [{steps: 5, env: {tsak: balancing}}, {}]", "Did you mean algo.curriculum.stages.0.env.task"),
        (LEO, "stages: [{stpes: 5}, {}]", "Did you mean steps"),
        (LEO, "stages: [{steps: -5}, {}]", "stages.0.steps is -5"),
        (LEO, "stages: [{until: {tests: 2}}, {}]", "needs at_least or at_most"),
        (LEO, "stages: [{until: {at_least: 1, at_most: 0.5}}, {}]", "can never fire"),
        (LEO, "stages: [{steps: 5, reassess: true}, {}]", "nothing to inherit"),
        ("--algo ars --env toys:Ledge-v0", "stages: [{steps: 5}, {}]", "step_callbacks, which ars lacks"),
        (f"{LEDGE} algo.env_wrapper=toys.Halved", "stages: [{steps: 5}, {reassess: true}]", "paid 0.5 for a step"),
        (LEO, "stages: [{}, {}]", "would never end"),
        (LEO, "stages: [{steps: 5}, {steps: 5}]", "can never fire"),
        (LEO, "stages: [{steps: 6e4}, {steps: 4e4}, {}]", "can never fire"),
        (LEO, "stages: [{until: {at_least: 2}}, {}]", "duration is at most 1.5"),
        (LEO, "stages: [{until: {measure: distanse, at_least: 2}}, {}]", "Did you mean distance"),
        ("--algo sac --env leo", "target: {measure: success, at_least: 90}", "success is at most 1"),
        (LEO, "stages: [{}, {}], network: {kind: linear, weights: [-1, -1, 0, 0]}", "can never name"),
        ("--algo sac --env leo", "network: {kind: recurrent, weights: [1]}", "weights, not 1"),
        (LEO, "stages: {7: {steps: 3}}", "no item 7"),
        (LEDGE, "stages: [{steps: 5, env: {wgae: 2}}, {}]", "wgae"),
        (LEDGE, "stages: [{steps: 5}, {env: {size: 3}}]", "changes the spaces"),
        ("--algo ppo --env toys:Ledge-v0", "stages: [{steps: 5}, {reassess: true}]", "no replay buffer"),
        ("--algo sac --env Pendulum-v1", "stages: [{steps: 5}, {reassess: true}]", "no rewards_of"),
    ],
)
def test_a_bad_curriculum_is_refused_before_anything_is_written(flags, curriculum, words, capsys):
    Path("plan.yaml").write_text(f"algo: {{curriculum: {{{curriculum}}}}}")
    assert train(f"{flags} --config plan.yaml -n 100_000 --run-dir run") == 2
    assert words in capsys.readouterr().err and not Path("run").exists()


def test_keys_in_any_letter_case_read_alike():
    typed = {"algo.Curriculum": {"Stages": [{"Steps": 1e2, "ENV": {"Task": "Balancing-TF"}}, None], "Test-Every": 3}}
    clean = {"algo.curriculum": {"stages": [{"steps": 100, "env": {"task": "balancing_tf"}}, {}], "test_every": 3}}
    assert resolve("sac", "leo", changes=typed) == resolve("sac", "leo", changes=clean)
    typed["algo.Curriculum"]["Stages"][0] = {"steps": 100, "env.task": "balancing_tf"}
    assert resolve("sac", "leo", changes=typed) == resolve("sac", "leo", changes=clean)


def test_a_run_that_stops_at_its_target_takes_no_further_step_then_or_when_resumed():
    target = "algo.curriculum={test_every: 1, target: {measure: length, at_least: 4, tests: 2}, stop: true}"
    assert train(LEDGE, target, "-n", 200, "--run-dir", "run") == 0
    before = final_state("run")
    assert before["step"] == 8 and learned("run")[-1]["curriculum/reached"] == 1  # two episodes of four steps
    assert train("--resume run") == 0 and read_json("run/status.json")["status"] == "finished"
    np.testing.assert_equal(final_state("run"), before)
