"""Use the pieces with no run folder: here GAIL teaches SB3's own PPO. Raise the steps to see it drive.

Prints: expert_score ...
"""

import tempfile

from stable_baselines3 import PPO

import manege
from manege.agents.networks import FusionExtractor

with tempfile.TemporaryDirectory() as folder:
    manege.run_evaluation("expert", "carla", changes={"env.town": "train-0"}, episodes=4, record=folder)

    venv = manege.make_vec_env("carla", n_envs=32, seed=0, town="train-0")
    network = {"features_extractor_class": FusionExtractor}
    model = PPO("MultiInputPolicy", venv, n_steps=32, batch_size=256, n_epochs=2, policy_kwargs=network, verbose=1)
    model.learn(4_000, callback=manege.GAIL(model, manege.Demonstrations(folder), loss="logistic", penalty=3))
