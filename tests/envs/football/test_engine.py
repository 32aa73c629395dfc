"""The environment on the real engine, beside gfootball's own."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import manege
from manege.agents.common.spaces import as_parts
from manege.envs.common.threads import Splitter
from manege.envs.football.definitions import ACTIONS

official = pytest.importorskip("gfootball.env")

RIGHT, SHOT, SPRINT = map(ACTIONS.index, ("right", "shot", "sprint"))


@pytest.fixture
def make():
    """Closed engines are used again, which saves time."""
    made = []
    yield lambda **keys: made.append(manege.make_env("football", **keys)) or made[-1]
    for env in made:
        env.close()


def official_twin(env, representation="raw"):
    engine = env.engine
    twin = official.create_environment(
        engine.scenario, representation=representation, number_of_right_players_agent_controls=engine.n_seats - 1
    )
    seed, config = engine.state_dict()["seed"], twin.unwrapped._config
    config["game_engine_random_seed"], config["reverse_team_processing"] = seed, bool(seed % 2)
    config["episode_number"] = seed // 2
    return twin


def assert_same(scene, raw):
    keys = ("", "_direction", "_tired_factor", "_yellow_card", "_active", "_roles")
    for team, side in zip(scene.teams, ("left", "right")):
        np.testing.assert_array_equal(team, np.column_stack([raw[f"{side}_team{key}"] for key in keys]))
    assert scene.ball.tolist() == [*raw["ball"], *raw["ball_direction"]]
    assert scene.sticky[0].tolist() == raw["sticky_actions"].tolist()
    ours = (scene.controlled[0], scene.owner, scene.mode, list(scene.score), scene.steps_left)
    assert ours == tuple(raw[key] for key in ("active", "ball_owned_team", "game_mode", "score", "steps_left"))


def play(env, actions):
    steps = []
    for action in actions:
        steps.append(env.step(action))
        if any(steps[-1][2:4]):
            break
    return steps


@pytest.mark.parametrize(
    ("scenario", "seats", "seed", "most_steps"),
    [
        ("academy_3_vs_1_with_keeper", 1, 0, 500),
        ("academy_3_vs_1_with_keeper", 1, 1, 500),
        ("academy_corner", 1, 0, 60),
        ("1_vs_1_easy", 2, 0, 600),
        ("11_vs_11_kaggle", 2, 3, 40),
    ],
)
def test_it_plays_bit_for_bit_like_the_official_environment(make, scenario, seats, seed, most_steps):
    env, rng = make(scenario=scenario, seats=seats), np.random.default_rng(seed)
    env.reset(seed=seed)
    twin = official_twin(env)
    views, is_over = twin.reset(), False
    for step in range(most_steps):
        for scene, raw in zip((env.engine.scene, env.engine.scene.mirrored()), views):
            assert_same(scene, raw)
        if is_over:
            break
        # No pass or shot at a set piece, so that the engine has to hurry it.
        actions = rng.integers(9 if env.engine.scene.mode else len(ACTIONS), size=seats).tolist()
        views, _, is_over, _ = twin.step(actions)
        assert any(env.step(actions)[2:4]) == is_over, step
    twin.close()


def test_the_115_floats_are_the_engines(make):
    env = make(observation="simple115")
    observation, _ = env.reset(seed=0)
    twin = official_twin(env, "simple115v2")
    np.testing.assert_array_equal(observation, twin.reset())
    for action in range(12):
        np.testing.assert_array_equal(env.step(action)[0], twin.step(action)[0])
    twin.close()


@pytest.mark.filterwarnings("ignore:.*Not able to test alternative render modes")
def test_it_keeps_gymnasiums_contract_and_a_seed_fixes_the_episode(make):
    env, other = make(), make()
    check_env(env)
    episodes = []
    for each, seed in ((env, 5), (other, 5), (other, 6)):
        each.reset(seed=seed)
        episodes.append([step[0]["right_team"].tolist() for step in play(each, [RIGHT] * 25)])
    assert episodes[0] == episodes[1] != episodes[2]


@pytest.mark.parametrize("keys", [{}, {"observation": "egocentric", "random_openings": 1, "stall_limit": 3}])
def test_a_saved_state_goes_on_alike_in_another_engine_and_into_the_next_episode(make, keys):
    env, other, actions = make(**keys), make(**keys), np.random.default_rng(0).integers(len(ACTIONS), size=60)
    env.reset(seed=1)
    play(env, [SPRINT, RIGHT] * 4 + [SHOT])
    other.load_state_dict(env.state_dict())
    np.testing.assert_equal(*([play(each, actions), each.reset(), play(each, actions[:20])] for each in (env, other)))
    with pytest.raises(ValueError, match="academy_3_vs_1_with_keeper"):
        make(scenario="1_vs_1_easy").load_state_dict(env.state_dict())


def test_threads_step_a_batch_as_one_thread_does():
    histories = []
    for threads in (1, 3):
        venv, rng = manege.make_vec_env("football", 3, seed=0, observation="egocentric"), np.random.default_rng(0)
        assert venv.unwrapped.run_in_threads is not None
        venv.unwrapped.run_in_threads = Splitter(threads).run
        venv.reset()
        histories.append([venv.step(rng.choice([RIGHT, SHOT], 3))[:3] for _ in range(80)])
        venv.close()
    np.testing.assert_equal(*histories)
    assert any(dones.any() for _, _, dones in histories[0])


def test_a_repeated_action_is_that_action_given_again_until_the_episode_ends(make):
    played = []
    for repeat in (1, 4):
        env = make(scenario="academy_empty_goal_close", action_repeat=repeat, progress_reward=1)
        env.reset(seed=0)
        played.append(play(env, itertools.repeat(RIGHT)))
    single, repeated = played
    assert len(single) % 4 and repeated[-1][2:] == single[-1][2:]
    np.testing.assert_equal([step[0] for step in repeated], [step[0] for step in (*single[3::4], single[-1])])
    assert sum(step[1] for step in repeated) == pytest.approx(sum(step[1] for step in single))


@pytest.mark.parametrize(("action", "is_stalled"), [(ACTIONS.index("left"), True), (RIGHT, False)])
def test_a_drill_is_truncated_if_the_ball_gains_no_ground(make, action, is_stalled):
    env = make(scenario="academy_empty_goal_close", stall_limit=1.5)
    env.reset(seed=0)
    steps = play(env, itertools.repeat(action))
    assert steps[-1][2:4] == (not is_stalled, is_stalled) and (len(steps) == 15) == is_stalled


def test_a_random_opening_is_a_run_from_the_scenarios_own_start(make):
    env, openings = make(random_openings=0.5, action_repeat=3), []
    for seed in range(20):
        env.reset(seed=seed)
        scene = env.engine.scene
        openings.append((401 - scene.steps_left, tuple(scene.sticky[0, :8].nonzero()[0])))
    runs = [opening for opening in openings if opening != (0, ())]
    assert 4 < len(runs) < 16 and len({held for _, held in runs}) > 3
    assert all(steps in range(3, 19, 3) and len(held) == 1 for steps, held in runs)


def test_an_opening_that_ends_the_episode_gives_way_to_the_scenarios_own_start(make):
    env = make(random_openings=1, action_repeat=3)
    env.engine.n_steps = 1
    env.reset(seed=0)
    assert env.engine.scene.steps_left == 2 and env.step(RIGHT)[3]


@pytest.mark.parametrize("observation", ["egocentric", "features", "simple115"])
def test_between_glimpses_only_the_mask_is_seen(make, observation):
    steps = []
    for every in (1, 3):
        env = make(observation=observation, glimpse_every=every)
        env.reset(seed=0)
        steps.append([as_parts(step[0]) for step in play(env, [RIGHT] * 7)])
    for index, (whole, glimpsed) in enumerate(zip(*steps)):
        for key, part in whole.items():
            np.testing.assert_array_equal(glimpsed[key], part * (index % 3 == 0 or key == "action_mask"))


def test_a_goal_ends_a_drill_as_a_success(make):
    env = make(scenario="academy_empty_goal_close")
    env.reset(seed=0)
    _, reward, terminated, truncated, info = play(env, itertools.cycle([RIGHT, SPRINT]))[-1]
    assert (reward, terminated, truncated) == (pytest.approx(5, abs=0.01), True, False)
    assert info == {"is_success": True, "measures": {"goals": 1, "goals_against": 0}}
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize(("scenario", "is_match"), [("academy_empty_goal_close", False), ("1_vs_1_easy", True)])
def test_the_clock_truncates_a_drill_and_terminates_a_match(make, scenario, is_match):
    env = make(scenario=scenario)
    env.reset(seed=0)
    env.engine.n_steps = 3
    _, _, terminated, truncated, info = play(env, [0] * 10)[-1]
    assert (terminated, truncated, info["measures"].get("draw", False)) == (is_match, not is_match, is_match)


def test_the_picture_shows_the_ball_where_it_is(make):
    env = make(render_mode="rgb_array")
    env.reset(seed=0)
    rows, columns = np.nonzero((env.render()[60:] == 255).all(axis=2))
    assert (columns.mean(), 60 + rows.mean()) == pytest.approx((360 + 0.62 * 54.4 * 6, 260), abs=2)


@pytest.mark.parametrize("action", [-1, 19, 1.5, [0, 0]])
def test_a_bad_action_is_refused(make, action):
    env = make()
    env.reset(seed=0)
    with pytest.raises(ValueError, match="from 0 to 18"):
        env.step(action)


def test_a_scenarios_name_is_checked_in_any_letter_case(make):
    assert make(scenario=" 1_VS_1_Easy").engine.scenario == "1_vs_1_easy"
    with pytest.raises(manege.InputError, match="Did you mean 11_vs_11_kaggle"):
        make(scenario="11_vs_11_kagle")
