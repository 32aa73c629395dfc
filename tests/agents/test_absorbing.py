"""A learned reward pays neither for staying alive nor for dying, and bootstraps as the algorithm itself would."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch as th
from corridor import TIME_LIMIT, store_of
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import manege
from manege.agents.demos.endings import expert_endings
from manege.agents.demos.foreign.convert import merge
from manege.agents.demos.store import DemonstrationWriter
from manege.agents.methods.learned_reward.absorbing import EndingOdds, absorbing_steps
from manege.training.loop.data_parallel.rank_plan import DataParallelCallback

CORRIDOR = "corridor:Corridor-v0"


@pytest.mark.parametrize(("pit", "terminated"), [(False, True), (False, None), (True, None)])
@pytest.mark.slow
def test_gail_finishes_a_task_that_ends_on_success(pit, terminated):
    demonstrations = store_of([(4, terminated), (5, terminated)] * 20)
    venv = manege.make_vec_env(CORRIDOR, n_envs=16, pit=pit)
    model = sb3.PPO("MlpPolicy", venv, n_steps=16, batch_size=256, n_epochs=4, learning_rate=3e-3, gamma=0.95, seed=0)
    model.learn(6000, manege.GAIL(model, demonstrations, loss="logistic", penalty=0.1, learning_rate=3e-3, epochs=4))
    cells = th.arange(1, 6).view(5, 1) / 6
    assert model.policy.get_distribution(cells).distribution.probs[:, 2].min() > 0.8  # of a step to the right


def test_a_recording_says_which_episodes_terminated():
    for dawdle, terminated in ((0, True), (20, False)):
        manege.run_evaluation("expert", CORRIDOR, changes={"env.dawdle": dawdle}, episodes=2, record=f"demos-{dawdle}")
        assert [episode["terminated"] for episode in manege.Demonstrations(f"demos-{dawdle}").episodes] == [
            terminated
        ] * 2


@pytest.mark.parametrize(
    ("endings", "shares"),
    [
        ([(4, True), (5, False)], (0.5, 0)),
        ([(4, None), (5, None), (5, None), (TIME_LIMIT, None)], (0.75, 0)),
        ([(TIME_LIMIT, None)] * 2, (0, 0)),
        ([(10, None)] * 2, (0, 1)),  # a fixed route to the goal, or perhaps a shorter time limit
    ],
)
def test_the_time_limit_tells_how_an_unmarked_episode_ended(endings, shares):
    assert expert_endings(store_of(endings), manege.make_vec_env(CORRIDOR, 1))[:2] == shares


def test_unmarked_episodes_of_one_round_length_timed_out():
    endings = expert_endings(store_of([(200, None)] * 3 + [(90, None)]), manege.make_vec_env("CartPole-v1", 1))
    assert (endings.terminated, endings.unknown) == (0.25, 0)


@pytest.mark.parametrize(
    ("endings", "info", "odds"),
    [
        ([(5, True)], {}, 4),  # the expert ends once in 5 steps, and the policy once in 20
        ([(5, True)], {"is_success": False}, 0),
        ([(5, True)], {"measures": {"success": False}}, 0),
        ([(5, True, False)], {"is_success": False}, 4),  # this expert means to fail
        ([(5, True, True)], {"is_success": True}, 4),
        ([(5, True, True)], {}, 0),  # the task reports only wins
        ([(5, True), (5, False)], {}, 2),
        ([(5, True), (5, False)], {"is_success": False}, 0),
        ([(5, False)], {}, 0),
        ([(5, None)], {}, 2),  # the policy's time-out counts, as the expert's would have
    ],
)
def test_the_odds_of_an_ending_by_hand(endings, info, odds):
    counter, rollout = EndingOdds(store_of(endings), None), np.zeros((10, 2), np.int8)
    rollout[9] = counter.classify(np.array([True, True]), [info, {"TimeLimit.truncated": True}])
    counter.count(rollout)
    expected = np.zeros((10, 2))
    expected[9, 0] = odds
    np.testing.assert_allclose(np.exp(counter.log_odds(rollout)), expected, rtol=1e-6)


def _without_updates(model):
    model.train = lambda: None  # which would also shuffle the buffer
    return model


def test_a_policy_that_passes_for_the_expert_gains_nothing_by_ending_or_by_going_on():
    class Walker(gym.ActionWrapper):
        def action(self, action):
            return 2

    env = gym.wrappers.TimeLimit(Walker(manege.make_env(CORRIDOR)), TIME_LIMIT)
    model = _without_updates(sb3.A2C("MlpPolicy", DummyVecEnv([lambda: env]), n_steps=450, gamma=0.9, seed=0))
    gail = manege.GAIL(model, store_of([(4, True), (5, True)]), learning_rate=0)
    for weights in gail.discriminator.parameters():
        th.nn.init.zeros_(weights)
    buffer = model.learn(450, gail).rollout_buffer
    is_last = buffer.episode_starts[1:, 0] == 1
    wage = buffer.rewards[:-1][~is_last].mean()
    np.testing.assert_allclose(buffer.rewards[:-1][is_last], wage / (1 - 0.9), rtol=0.03)  # that wage, for ever
    assert absorbing_steps(1.0) == 1000


class Advantages(BaseCallback):
    def _on_step(self):
        return True

    def _on_rollout_end(self):
        self.advantages = self.model.rollout_buffer.advantages.copy()


@pytest.mark.parametrize(
    ("algorithm", "policy"),
    [
        (sb3.A2C, "MlpPolicy"),
        (sb3_contrib.TRPO, "MlpPolicy"),
        (sb3_contrib.MaskablePPO, "MlpPolicy"),
        (sb3_contrib.RecurrentPPO, "MlpLstmPolicy"),
        (manege.RecurrentPPO, "MlpLstmPolicy"),
    ],
)
def test_relabelling_with_the_same_rewards_leaves_the_algorithms_own_advantages(algorithm, policy):
    manege.run_evaluation("expert", "toys:Cue-v0", episodes=2, record="demos")
    model = _without_updates(algorithm(policy, manege.make_vec_env("toys:Cue-v0", 32), n_steps=12, seed=0))
    gail = manege.GAIL(model, manege.Demonstrations("demos"), task_reward_weight=1)
    gail.adapter.scalers["task_scaler"].scale = lambda rewards, _: rewards
    before, after = Advantages(), Advantages()
    model.learn(12 * 32, [before, gail, after])
    np.testing.assert_allclose(after.advantages, before.advantages, atol=1e-5)


def test_a_ranks_late_reward_statistics_do_not_reach_the_mixed_reward():
    manege.run_evaluation("expert", "toys:Cue-v0", episodes=2, record="demos")
    advantages = []
    for as_a_rank in (False, True):
        venv = VecNormalize(manege.make_vec_env("toys:Cue-v0", 4), norm_obs=False)
        model, seen = _without_updates(sb3.A2C("MlpPolicy", venv, n_steps=12, seed=0)), Advantages()
        gail = manege.GAIL(model, manege.Demonstrations("demos"), task_reward_weight=0.5)
        model.learn(96, [DataParallelCallback(model), gail, seen] if as_a_rank else [gail, seen])
        advantages.append(seen.advantages)
    np.testing.assert_allclose(*advantages, atol=1e-5)


def test_merged_recordings_each_keep_their_own_time_limit():
    venv, stores = manege.make_vec_env("CartPole-v1"), []
    for name, lengths in (("v0", [200] * 5), ("v1", [500])):
        with DemonstrationWriter(name, venv.observation_space, venv.action_space, {}) as writer:
            for length in lengths:
                writer.add_episode([writer.pack(np.zeros(4))] * length, np.zeros(4), None)
        stores.append(manege.Demonstrations(name))
    merge(stores, Path("both"), venv.observation_space, venv.action_space)
    assert expert_endings(manege.Demonstrations("both"), venv)[:2] == (0, 0)
