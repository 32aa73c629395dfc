"""GAIL under algorithms with a replay buffer."""

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch as th
from corridor import store_of
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize, VecTransposeImage

import manege
from manege.agents.common.model_spaces import with_model_spaces
from manege.agents.demos.store import DemonstrationWriter
from manege.agents.networks import FusionExtractor

CUE, CORRIDOR = "toys:Cue-v0", "corridor:Corridor-v0"
SMALL = {"buffer_size": 4000, "batch_size": 64, "learning_rate": 5e-3, "train_freq": 4, "gradient_steps": 4, "seed": 0}
DQN = SMALL | {"target_update_interval": 64, "exploration_fraction": 0.5, "policy_kwargs": {"net_arch": [32]}}


def cue_demonstrations(**keys):
    manege.run_evaluation("expert", CUE, changes={"env": keys}, episodes=8, record="demos")
    return manege.Demonstrations("demos")


@pytest.mark.parametrize(("algorithm", "continuous"), [(sb3.SAC, True), (sb3.DQN, False)])
@pytest.mark.slow
def test_gail_teaches_with_no_reward_and_its_control_does_not(algorithm, continuous):
    demonstrations, shares = cue_demonstrations(continuous=continuous), []
    for constant_reward in (False, True):
        options = (
            SMALL | {"ent_coef": 0.02, "learning_rate": 0.01, "learning_starts": 600, "gradient_steps": 8}
            if continuous
            else DQN
        )
        venv = manege.make_vec_env(CUE, 4, paid=False, continuous=continuous)
        model = algorithm("MlpPolicy", venv, gamma=0, **options | {"policy_kwargs": {"net_arch": [32]}})
        model.learn(1200, manege.GAIL(model, demonstrations, batch_size=64, every=8, constant_reward=constant_reward))
        shares.append(evaluate_policy(model, manege.make_vec_env(CUE, 8, continuous=continuous), 16)[0] / 8)
    assert shares[0] > 0.75 and shares[1] < 0.55  # chance is about 0.3


@pytest.mark.parametrize("is_goal", [True, False], ids=["ending is good", "ending is bad"])
def test_the_absorbing_state_decides_whether_to_end(is_goal):
    """The discriminator scores all steps alike, so only the value of the ending can decide."""
    venv = manege.make_vec_env(CORRIDOR, 4)
    model = sb3.DQN("MlpPolicy", venv, gamma=0.8, exploration_final_eps=1.0, **DQN)
    demonstrations = store_of([(5, is_goal)] * 100)
    model.learn(2000, blind_gail(model, demonstrations, expert_share=0))
    left, wait, right = model.q_net(th.tensor([[5 / 6]]))[0].tolist()  # beside the last cell
    assert (right > max(left, wait) + 0.2) if is_goal else (right < min(left, wait) - 0.2)


def blind_gail(model, demonstrations, **options):
    """Its discriminator scores every step 0, which is a reward of 1."""
    gail = manege.GAIL(model, demonstrations, learning_rate=0, penalty=0, batch_size=2, every=500, **options)
    for weights in gail.discriminator.parameters():
        th.nn.init.zeros_(weights)
    return gail


class Sampler(BaseCallback):
    """Keeps a batch that it sampled when the algorithm would have."""

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        self.batch = self.model.replay_buffer.sample(256, env=self.model.get_vec_normalize_env())


def collect(model, gail, steps=64, batch_size=256):
    sampler = Sampler()
    model.learning_starts, model.batch_size = 10**9, batch_size
    model.learn(steps, [gail, sampler])
    return sampler.batch


@pytest.mark.parametrize("shown", ["vector", "dict"])
def test_samples_get_the_current_discriminators_reward_and_the_buffer_keeps_the_tasks(shown):
    keys = {"continuous": True, "shown": shown}
    venv = manege.make_vec_env(CUE, 2, **keys)
    venv = VecNormalize(VecTransposeImage(venv), norm_obs_keys=["vector"]) if shown == "dict" else VecNormalize(venv)
    policy = {"features_extractor_class": FusionExtractor, "net_arch": [8]}
    model = sb3.TD3("MultiInputPolicy" if shown == "dict" else "MlpPolicy", venv, policy_kwargs=policy, **SMALL)
    gail = manege.GAIL(model, cue_demonstrations(**keys), batch_size=16, every=4)
    batch, buffer = collect(model, gail), model.replay_buffer

    scores = gail.discriminator(gail.discriminator.inputs(batch.observations, 2 * batch.actions))  # they span [-2, 2]
    th.testing.assert_close(batch.rewards[:, 0], 1 + scores.detach() / 4)
    assert set(batch.actions[:48, 0].tolist()) == {-0.75, -0.25, 0.25, 0.75}  # the expert's, scaled to [-1, 1]
    cues = (buffer.observations["image"][:32, :, 0, ::9, 0] if shown == "dict" else buffer.observations[:32]).argmax(2)
    np.testing.assert_allclose(
        buffer.rewards[:32], (1 - abs(2 * buffer.actions[:32, :, 0] - (cues - 1.5))).clip(0), atol=1e-6
    )
    assert venv.norm_reward and "sample" not in vars(buffer)


class Walker(gym.ActionWrapper):
    def action(self, action):
        return 2


@pytest.mark.parametrize("n_steps", [1, 3])
def test_a_policy_that_passes_for_the_expert_gains_nothing_by_ending_or_by_going_on(n_steps):
    venv = DummyVecEnv([lambda: Walker(manege.make_env(CORRIDOR))])
    model = sb3.DQN("MlpPolicy", venv, gamma=0.9, n_steps=n_steps, **DQN | {"train_freq": 450})
    batch = collect(model, blind_gail(model, store_of([(4, True), (5, True)] * 50)), 450)
    discounts, forever = 0.9 if n_steps == 1 else batch.discounts, 1 / (1 - 0.9)
    assert 0 < batch.dones.mean() < 1
    np.testing.assert_allclose(batch.rewards + (1 - batch.dones) * discounts * forever, forever, rtol=0.02)


def test_a_time_out_that_the_buffer_calls_terminal_is_valued_as_going_on():
    frugal = {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}
    model = sb3.DQN("MlpPolicy", manege.make_vec_env(CUE, 2), gamma=0.9, **DQN, **frugal)
    batch = collect(model, blind_gail(model, cue_demonstrations()))
    assert batch.dones.any()
    np.testing.assert_allclose(batch.rewards, np.where(batch.dones, 10, 1), rtol=1e-5)


def test_the_tasks_reward_is_mixed_in_units_of_its_root_mean_square():
    model = sb3.DQN("MlpPolicy", manege.make_vec_env(CUE, 2), **DQN)
    batch = collect(model, manege.GAIL(model, cue_demonstrations(), constant_reward=True, task_reward_weight=0.25))
    paid = batch.observations.argmax(dim=1) == batch.actions[:, 0]
    scale = np.sqrt(model.replay_buffer.rewards[:32].mean())  # the rewards are 0 or 1
    np.testing.assert_allclose(batch.rewards[:, 0], 0.75 + 0.25 * paid / float(scale), rtol=1e-5)


def test_demonstrations_that_hold_no_task_reward_stay_out_of_batches_that_need_it():
    model = sb3.DQN("MlpPolicy", manege.make_vec_env(CORRIDOR, 2), **DQN)
    batch = collect(model, manege.GAIL(model, store_of([(5, True)]), task_reward_weight=1))
    assert (batch.rewards == -1).all()


def test_demonstrated_choices_count_from_zero_in_a_batch():
    class FromFive(gym.ActionWrapper):
        action_space = gym.spaces.Discrete(3, start=5)

        def action(self, action):
            return action - 5

    env = FromFive(manege.make_env(CORRIDOR))
    with DemonstrationWriter("demos", env.observation_space, env.action_space, {}) as writer:
        writer.add_episode([writer.pack([0.5], 7)] * 50, [1.0], None)
    model = sb3.DQN("MlpPolicy", with_model_spaces(DummyVecEnv([lambda: env])), **DQN)
    assert (collect(model, manege.GAIL(model, manege.Demonstrations("demos"))).actions[:48] == 2).all()


def test_a_model_and_a_buffer_saved_during_training_hold_no_discriminator(tmp_path):
    model = sb3_contrib.QRDQN("MlpPolicy", manege.make_vec_env(CUE, 2), **DQN)
    saver = CheckpointCallback(16, str(tmp_path), save_replay_buffer=True)
    model.learn(32, [manege.GAIL(model, cue_demonstrations()), saver])
    saved = tmp_path / "rl_model_replay_buffer_32_steps.pkl"
    assert b"manege" not in saved.read_bytes()
    loaded = sb3_contrib.QRDQN.load(tmp_path / "rl_model_32_steps.zip")
    loaded.load_replay_buffer(saved)
    batch = loaded.replay_buffer.sample(64)
    assert batch.rewards[:, 0].tolist() == (batch.observations.argmax(dim=1) == batch.actions[:, 0]).tolist()


def test_buffers_whose_rewards_cannot_be_replaced_are_refused():
    class Cached(ReplayBuffer):
        def sample(self, batch_size, env=None):
            return None

    venv = manege.make_vec_env(CUE, 1, shown="goal")
    model = sb3.DQN("MultiInputPolicy", venv, replay_buffer_class=sb3.HerReplayBuffer, **DQN)
    with pytest.raises(ValueError, match="HerReplayBuffer"):
        manege.GAIL(model, cue_demonstrations(shown="goal"))
    model = sb3.DQN("MlpPolicy", manege.make_vec_env(CORRIDOR, 1), replay_buffer_class=Cached, **DQN)
    with pytest.raises(ValueError, match=r"must read self\.rewards"):
        collect(model, manege.GAIL(model, store_of([(5, True)], "walks")))


def test_each_minibatch_gets_its_share_of_demonstrated_steps_with_their_next_observations():
    with DemonstrationWriter("demos", gym.spaces.Box(0, 100, (2,)), gym.spaces.Box(-1, 1, (1,)), {}) as writer:
        writer.add_episode([writer.pack([50, step / 10], [0]) for step in range(900)], [50, 90], 0.0)
    model = sb3.TD3("MlpPolicy", manege.make_vec_env("toys:Ledge-v0", 2), policy_kwargs={"net_arch": [4]}, **SMALL)
    batch = collect(model, blind_gail(model, manege.Demonstrations("demos"), expert_share=0.25), batch_size=64)
    is_expert = batch.observations[:, 0] == 50
    assert all(15 <= part.sum() <= 16 for part in is_expert.split(64))
    assert (batch.next_observations - batch.observations)[is_expert, 1].tolist() == pytest.approx(
        [0.1] * is_expert.sum(), abs=1e-4
    )

    mixed = collect(model, blind_gail(model, manege.Demonstrations("demos"), task_reward_weight=0.5))
    assert not (mixed.observations[:, 0] == 50).any()  # their recorded rewards need not be this run's
