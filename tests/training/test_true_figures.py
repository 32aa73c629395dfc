"""A figure is what it says: one world for all policies, their own wrappers for each, and the task's own score."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from commands import ROOT, evaluate, learned, read_json, train
from maps import STRAIGHT

import manege
from manege.training.common.seeds import first_seed
from manege.training.config.evaluating import env_keys_for
from manege.training.config.resolve import resolve
from manege.training.evaluation.episodes import play_episodes
from manege.training.evaluation.eval_setup import make_eval_configs

pytestmark = pytest.mark.usefixtures("no_curves")

TINY = "--n-envs 2 -n 32 --set algo.n_steps=16 algo.batch_size=16 algo.n_epochs=1 run.eval_episodes=2"
ECHO = "--env masked_toys:Echo-v0"
DRIVER, IN_TRAFFIC = ROOT / "pretrained/ppo_gail-carla", ROOT / "pretrained/ppo_gail-carla-traffic"
SHORT_DRIVES = "--town test-0 --episodes 3 --set env.route_length=30 env.route_junctions=0 env.time_limit=15"


def returns(flags):
    assert evaluate(f"{flags} --json out.json") == 0
    results = read_json("out.json")
    return {
        r["policy"]: [e["return"] for e in r["episodes"]] for r in (results if isinstance(results, list) else [results])
    }


def test_each_policy_gets_its_own_wrappers_in_either_order():
    clone = f"--algo bc {ECHO} -n 16000 --set run.eval_every=0"
    assert train(f"{clone} algo.env_wrapper=masked_toys.Mirrored --run-dir a") == train(f"{clone} --run-dir b") == 0
    forwards, backwards = returns("a b expert random --episodes 4"), returns("random expert b a --episodes 4")
    assert forwards == backwards and forwards["a"] == forwards["b"] == forwards["expert"] == [8] * 4
    assert forwards["random"] == returns(f"random {ECHO} --episodes 4")["random"]


def test_a_blind_driver_does_not_blind_the_one_after_it(capsys):
    blind = "env.town=train-0 env.blank_birdview=true env.birdview_size=16 run.eval_every=0 run.video_every=0"
    assert train(f"--algo ppo --env carla --run-dir blind {TINY} {blind}") == 0
    alone = returns(f"{DRIVER} {SHORT_DRIVES}")[str(DRIVER)]
    assert returns(f"blind {DRIVER} {SHORT_DRIVES}")[str(DRIVER)] == alone
    assert [result["env_settings"]["blank_birdview"] for result in read_json("out.json")] == [True, False]
    assert "its own" in capsys.readouterr().out


def test_policies_of_different_worlds_are_refused_until_a_flag_settles_it(capsys):
    assert (
        train(f"--algo ppo {ECHO} --run-dir a {TINY} env.prize=2")
        == train(f"--algo ppo {ECHO} --run-dir b {TINY}")
        == 0
    )
    for names in ("a b", "b a"):
        assert evaluate(f"{names} --json out.json") == 2 and "env.prize" in capsys.readouterr().err
    assert not Path("out.json").exists()
    assert returns("a b expert --episodes 1 --set env.prize=3")["expert"] == [24]
    assert returns("expert a --episodes 1")["expert"] == [16]
    assert evaluate(f"{DRIVER} {IN_TRAFFIC}") == 2 and "env.vehicles" in capsys.readouterr().err
    assert evaluate(f"a {DRIVER}") == 2 and "--env" in capsys.readouterr().err


def test_a_preset_gives_the_world_and_leaves_each_policy_its_observations():
    policies = {name: manege.load_policy(name) for name in map(str, (DRIVER, IN_TRAFFIC))}
    keys = [config.keys for config in make_eval_configs(policies, None, "traffic", {}).values()]
    assert [(each["birdview_channels"], each["vehicles"]) for each in keys] == [(3, [60, 200]), (15, [60, 200])]


def test_a_time_limit_among_the_wrappers_holds_for_baselines_too(capsys):
    limit = "algo.env_wrapper=[{gymnasium.wrappers.TimeLimit:\t{max_episode_steps:\t3}}]"
    assert train(f"--algo ppo {ECHO} --run-dir a {TINY}", limit) == train(f"--algo ppo {ECHO} --run-dir b {TINY}") == 0
    assert returns("a expert --episodes 1")["expert"] == [3] and learned("a")[-1]["rollout/ep_len_mean"] == 3
    assert evaluate("a b") == 2 and "TimeLimit" in capsys.readouterr().err


def test_what_is_set_for_validation_never_changes_the_test(capsys):
    assert train(f"--algo ppo {ECHO} --run-dir run {TINY} env.prize=2 eval_env.max_episode_steps=3") == 0
    assert learned("run")[-1]["eval/length"] == 3
    assert returns("run expert --episodes 1")["expert"] == [16]
    assert "env.prize=2" in capsys.readouterr().out


def test_a_presets_own_test_stays_whatever_validation_is_given():
    plan = resolve("ppo_gail", "carla", "traffic", changes={"eval_env.time_limit": 40, "eval_env.vehicles": 1})
    keys = env_keys_for(plan, "test")
    assert [keys[key] for key in ("time_limit", "vehicles", "rules", "town")] == [None, [60, 200], "1.0", "test"]


@pytest.mark.parametrize(
    "wrapper",
    ["env_wrapper=toys.Halved", "env_wrapper=masked_toys.Lives", "vec_env_wrapper=[{VecFrameStack:\t{n_stack:\t2}}]"],
)
def test_returns_and_lengths_are_the_tasks_own_in_training_validation_and_tests(wrapper):
    assert train(f"--algo ppo --env masked_toys:Counter-v0 --run-dir run {TINY}", f"algo.{wrapper}") == 0
    row = learned("run")[-1]
    assert [row[key] for key in ("rollout/ep_rew_mean", "rollout/ep_len_mean", "eval/return", "eval/length")] == [8] * 4
    assert returns("run --episodes 20")["run"] == [8] * 20  # the second batch begins where the first has left off


def test_a_seed_starts_a_whole_episode_even_between_two_lives():
    assert train(f"--algo ppo --env CartPole-v1 --run-dir run {TINY} algo.env_wrapper=masked_toys.Lives") == 0
    many = returns("run --episodes 20")["run"]
    eval_config = make_eval_configs({"run": (policy := manege.load_policy("run"))}, None, None, {})["run"]

    with eval_config.open(1) as venv:
        assert [episode["return"] for episode in play_episodes(policy, venv, 20, first_seed(0, "test"))] == many


def test_a_success_that_is_reported_only_on_a_win_has_one_rate_in_training_and_validation():
    sizes = "--n-envs 4 -n 1024 --set algo.n_steps=256 algo.n_epochs=1 run.eval_episodes=100"
    assert train(f"--algo ppo {ECHO} --run-dir run {sizes}") == 0
    assert learned("run")[-1]["rollout/success_rate"] == pytest.approx(1 / 3, abs=0.15)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_task_that_reuses_its_arrays_keeps_its_last_observation_and_info(workers):
    venv = manege.make_vec_env("masked_toys:Counter-v0", 1, workers)
    venv.reset()
    (info,) = [venv.step(np.zeros((1, 1)))[3] for _ in range(8)][-1]
    venv.close()
    assert (info["terminal_observation"].tolist(), info["count"]) == ([8], 8)


@pytest.mark.parametrize("keys", [{"rules": "1.0"}, {"routes": "routes.xml"}], ids=str)
def test_lights_count_by_every_way_in(keys):
    Path("town.xodr").write_text(STRAIGHT)
    Path("routes.xml").write_text(
        '<routes><route id="0" town="town">'
        '<waypoint x="10" y="1.75" z="0"/><waypoint x="90" y="1.75" z="0"/></route></routes>'
    )
    keys = keys | {"town": "town.xodr", "route_length": 50, "route_junctions": 0}
    trained = resolve("ppo", "carla", changes={f"env.{key}": value for key, value in keys.items()}).env
    simulators = [
        manege.make_env("carla", **keys).simulator,
        manege.make_env("carla", **trained).simulator,
        manege.make_vec_env("carla", **keys).unwrapped.simulator,
        gym.make("manege/Carla-v0", **keys).unwrapped.simulator,
        manege.load_policy(DRIVER).make_env(**keys).simulator,
    ]
    assert all(simulator.world.traffic is not None and simulator.settings.has_signals for simulator in simulators)


@pytest.mark.parametrize(("time_limit", "seconds"), [(None, 1605), (1200, 1200), (9000, 1605)])
def test_a_time_limit_that_is_given_holds_under_a_leaderboards_rules(time_limit, seconds):
    env = manege.make_env("carla", town="test-0", rules="1.0", time_limit=time_limit)
    env.reset(seed=0)
    progress = env.simulator.routes.progress
    progress.dropped_m[:] = 2000 - progress.last_point  # a route of 2 km has 5 s, and 0.8 s a metre
    env.step(np.zeros(2, np.float32))
    assert env.simulator.scorer._limits.max_steps.tolist() == [10 * seconds]


def test_the_default_time_limit_that_an_old_run_stored_does_not_cut_a_leaderboards_routes():
    assert manege.load_policy(IN_TRAFFIC).env_keys("test", {})["time_limit"] is None


def test_in_a_match_each_side_sees_through_its_own_wrappers(capsys):
    learn = "--algo ppo --env toys:Duel-v0 --n-envs 8 -n 2048 --set algo.n_steps=32 "
    learn += "algo.learning_rate=1e-2 algo.league=true run.eval_every=0"
    assert train(f"{learn} algo.env_wrapper=masked_toys.Reversed --run-dir a") == train(f"{learn} --run-dir b") == 0
    for match in ("a --opponent b", "b --opponent a"):
        assert evaluate(f"{match} --episodes 20 --json out.json") == 0
        assert read_json("out.json")["summary"]["draw"]["mean"] == 1  # both are always right
    assert train(f"{learn} env.length=2 -n 256 --run-dir c") == 0
    assert evaluate("b --opponent c") == 2 and "env.length" in capsys.readouterr().err


@pytest.mark.parametrize("flags", ["--algo ppo --set algo.frame_stack=3", "--algo recurrent_ppo"])
def test_a_loop_that_drops_the_state_is_told_to_pass_it(flags):
    assert train(f"--env CartPole-v1 --run-dir run {TINY} {flags}") == 0
    policy = manege.load_policy("run")
    env = policy.make_env()
    observations = [env.reset(seed=0)[0], env.step(0)[0], env.step(0)[0]]
    state = None
    for observation in observations:
        _, state = policy.predict(observation, state)
    for observation in observations:
        policy.predict(observation, episode_start=True)
    policy.predict(observations[0])
    with pytest.raises(ValueError, match="Pass the state back"):
        policy.predict(observations[1])


def test_a_reward_wrapper_does_not_decide_who_has_won():
    flags = "algo.league=true algo.env_wrapper=masked_toys.Taxed"
    assert train(f"--algo ppo --env masked_toys:Cells-v0 --run-dir run {TINY} {flags}") == 0
    assert learned("run")[-1]["eval/draw"] == 1


def test_baselines_meet_a_time_limit_that_counts_skipped_steps(capsys):
    wrappers = "algo.env_wrapper=[masked_toys.Twice, {TimeLimit: {max_episode_steps: 2}}]"
    assert train(f"--algo ppo --env masked_toys:Counter-v0 --run-dir run {TINY}", wrappers) == 0
    assert returns("run random --episodes 1") == {"run": [4], "random": [4]}
    assert "TimeLimit" in capsys.readouterr().out


def test_the_expert_is_not_recorded_through_a_wrapper_that_changes_its_actions(capsys):
    wrappers = "algo.env_wrapper=[{RescaleAction: {min_action: -1, max_action: 1}}]"
    assert train("--algo bc --env toys:Cue-v0 --run-dir run --set env.continuous=true", wrappers) == 2
    assert "RescaleAction changes the actions" in capsys.readouterr().err and not Path("run").exists()
