"""Leo against its published numbers, and Gymnasium's robots in Leo's stages."""

import gymnasium as gym
import numpy as np
import pytest
from commands import ROBOTS
from gymnasium.utils.env_checker import check_env

import manege
from manege.training.registry import GYM_IDS

mujoco = pytest.importorskip("mujoco")
TASKS = ("balancing_tf", "balancing", "walking")


def leo(task="walking", **keys):
    env = manege.make_env("leo", **{"task": task, "varied_starts": False} | keys)
    env.reset(seed=0)
    return env


def until_the_end(env, act):
    steps = [env.step(act())]
    while not any(steps[-1][2:4]):
        steps.append(env.step(act()))
    return steps


def test_leo_has_its_mass_and_its_height():
    env = leo()  # the left leg is straight
    assert env.model.body_mass.sum() == pytest.approx(1.85702)
    assert env.data.body("torso").xpos[2] == pytest.approx(0.39387, abs=1e-5)
    assert leo(torso_mass=1.41339).model.body_mass.sum() == pytest.approx(1.85702 + 0.47113)


@pytest.mark.parametrize(("task", "seconds"), list(zip(TASKS, (3.5, 1.3, 0.7))))
def test_with_no_voltage_it_falls_when_it_should(task, seconds):
    *_, (_, _, terminated, _, info) = until_the_end(leo(task), lambda: np.zeros(6))
    assert terminated and info["measures"]["fell"] and not info["is_success"]
    assert info["measures"]["duration"] == pytest.approx(seconds, rel=0.22)


@pytest.mark.parametrize("friction", [0, 0.03])
def test_a_free_ankle_turns_as_its_motor_should_and_costs_its_work(friction):
    env, constant = leo("balancing", joint_friction=friction), 1.344712
    env.data.qpos[1] += 10
    action, volts = np.array([0, 0, 0, 0, 0.5, 0]), 0.5 * 10.7745
    before = env.step(action)[0][12]
    observation, reward, *_ = env.step(action)
    assert observation[12] == pytest.approx(volts * constant / (constant**2 + 4.6 * friction), rel=0.02)
    assert observation[5] > 0.2 > 0.01 > abs(observation[6])
    work = max(volts * (volts - constant * (before + observation[12]) / 2) / 4.6, 0) / 30
    assert reward == pytest.approx(-2 * work, abs=1e-4)


def test_a_positive_hip_swings_forwards_and_a_positive_pitch_leans_forwards():
    env = leo()
    left, right = (env.data.joint(f"{side}_knee").id for side in ("left", "right"))
    knees = env.data.xpos[env.model.jnt_bodyid[[left, right]], 0]
    assert knees[1] - knees[0] == pytest.approx(0.116 * np.sin(0.82))
    env.data.joint("pitch").qpos = 0.5
    mujoco.mj_kinematics(env.model, env.data)
    assert env.data.body("torso").xmat[2] == pytest.approx(np.sin(0.5))  # x of its upward axis


def test_the_rewards_by_hand():
    inputs = np.array([[0.01, 0.2, 0, 0], [0.01, 0.2, 0, 1], [-0.02, 0.2, 1, 1]])
    assert leo("balancing").rewards_of(inputs) == pytest.approx([-0.4, -0.5, -75.4])
    assert leo("walking").rewards_of(inputs) == pytest.approx([1.1, 1.0, -82.9])


@pytest.mark.parametrize("task", TASKS)
def test_varied_starts_stand_on_the_floor_and_overextend_neither_knee(task):
    env = leo(task, varied_starts=True)
    starts = np.array([env.reset()[0] for _ in range(100)])
    offsets = starts - leo(task).reset()[0]
    assert starts[:, 3:5].max() <= np.float32(-0.02) and not offsets[:, [0, *range(7, 14)]].any()
    assert np.abs(offsets[:, [1, 2, 5, 6]]).max(axis=0).min() > 0.08 and np.abs(offsets).max() < np.radians(5) + 0.02
    assert env.data.geom_xpos[env.model.geom_contype > 0, 2].min() == pytest.approx(0.013)


def test_in_the_first_stage_the_hips_turn_the_torso_and_the_legs_stand_still():
    env = leo("balancing_tf")
    observation = [env.step([0.3, 0.3, 1, 1, 1, 1])[0] for _ in range(8)][-1]
    assert observation[0] > 0.3 and observation[1:3] == pytest.approx(observation[0], abs=0.01)
    assert np.abs(observation[3:7]).max() < 0.03


def test_lasting_is_a_success_in_balancing_and_walking_also_takes_the_distance():
    def balance():
        return [-3 * env.data.qpos[2]] * 2 + [0] * 4

    env = leo("balancing_tf")
    steps = until_the_end(env, balance)
    assert len(steps) == 667 and steps[-1][2:4] == (False, True) and steps[-1][4]["is_success"]
    for goal, is_enough in ((0, True), (5, False)):
        steps = until_the_end(leo(time_limit=0.3, goal_distance=goal), lambda: np.zeros(6))
        assert steps[-1][4]["is_success"] == is_enough
        assert sum(step[4]["reward_inputs"][0] for step in steps) == pytest.approx(steps[-1][4]["measures"]["distance"])


@pytest.mark.parametrize("name", ROBOTS)
def test_reassessing_gives_what_stepping_would_have(name):
    balancing, walking = (manege.make_env(name, task=task, time_limit=2) for task in TASKS[1:])
    balancing.reset(seed=1)
    walking.reset(seed=1)
    walking.load_state_dict(balancing.state_dict())
    for env in (balancing, walking):
        env.action_space.seed(0)
    seen, paid = (until_the_end(env, env.action_space.sample) for env in (balancing, walking))
    inputs = np.array([step[4]["reward_inputs"] for step in seen])
    np.testing.assert_equal(walking.rewards_of(inputs), [step[1] for step in paid])
    np.testing.assert_equal(balancing.rewards_of(inputs), [step[1] for step in seen])
    assert np.ptp(walking.rewards_of(inputs) - balancing.rewards_of(inputs)) > 0.5


@pytest.mark.filterwarnings("ignore:.*(infinity|unwrapped version)")  # Gymnasium's own spaces, in a wrapper
@pytest.mark.parametrize("name", ROBOTS)
def test_each_passes_gymnasiums_checker_draws_itself_and_can_be_restored(name):
    env = manege.make_env(name, render_mode="rgb_array")
    check_env(env, skip_render_check=True, skip_close_check=True)
    assert gym.make(GYM_IDS[name], task="balancing").reset(seed=0)[0].shape == env.observation_space.shape
    venvs = [manege.make_vec_env(name, 2, seed=seed).unwrapped for seed in (0, 5)]
    actions = np.random.default_rng(0).uniform(-1, 1, (150, 2, *env.action_space.shape))
    for venv in venvs:
        venv.reset()
    first = env.render()
    for action in actions[:10]:
        venvs[0].step(action)
        env.step(action[0])
    assert first.shape == (320, 480, 3) and np.mean(first != env.render()) > 0.005
    venvs[1].load_state_dict(venvs[0].state_dict())
    np.testing.assert_equal(*([venv.step(action)[:3] for action in actions] for venv in venvs))


@pytest.mark.parametrize("name", ["hopper", "walker2d", "halfcheetah"])
def test_gymnasiums_robots_fall_for_their_own_reasons(name):
    env = manege.make_env(name, task="balancing")
    env.reset(seed=0)
    env.data.qpos[1:3] = 5, 1.2  # in the air, and tilted
    _, reward, terminated, *_ = env.step(np.zeros(env.action_space.shape))
    assert terminated == (name == "halfcheetah") and reward == pytest.approx(-75 if terminated else -5, abs=0.81)
    env.reset(seed=0)
    *_, last = until_the_end(env, lambda: np.ones(env.action_space.shape))
    assert last[2] and last[4]["measures"]["fell"]


def test_a_stiff_walker_moves_only_its_hips_and_the_cheetah_has_no_such_stage():
    env = manege.make_env("walker2d", task="balancing_tf")
    env.reset(seed=0)
    angles = [env.step(-np.ones(6))[0] for _ in range(10)][-1][2:8].reshape(2, 3)
    assert (angles[:, 0] < -0.2).all() and np.abs(angles[:, 1:]).max() < 0.01
    with pytest.raises(manege.InputError, match="no task balancing_tf"):
        manege.make_env("halfcheetah", task="balancing_tf")
