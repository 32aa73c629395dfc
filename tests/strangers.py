"""Changing a stored run, as its author could have before sending it."""

import json
from pathlib import Path

import yaml

from manege.training.runs.checkpoint import _digest

CARTPOLE = "--algo ppo --env CartPole-v1 --n-envs 1 --set algo.n_steps=16 algo.batch_size=16 run.eval_episodes=1"
IMPORTED = Path("imported.txt")
PLANTED = f"""
import pathlib
import gymnasium as gym
import stable_baselines3
import torch

pathlib.Path("{IMPORTED}").touch()
gym.register("Planted-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=20)

class Act(torch.nn.Tanh): pass
class Wrapper(gym.Wrapper): pass
class Algorithm(stable_baselines3.PPO): pass
"""


def _put(settings, changes):
    for key, value in changes.items():
        *outer, last = key.split(".")
        place = settings
        for name in outer:
            place = place.setdefault(name, {})
        place[last] = value


def edit_config(changes, run="run"):
    path = Path(run) / "config.yaml"
    _put(settings := yaml.safe_load(path.read_text()), changes)
    path.write_text(yaml.safe_dump(settings))


def edit_manifests(changes, run="run"):
    """With keys such as "settings.algo.policy". The checksums are made to fit."""
    for path in Path(run).glob("checkpoints/step-*/manifest.json"):
        manifest = json.loads(path.read_text())
        del manifest["checksum"]
        _put(manifest, changes)
        path.write_text(json.dumps(manifest | {"checksum": _digest(manifest)}))


def edit_settings(changes, run="run"):
    edit_config(changes, run)
    edit_manifests({f"settings.{key}": value for key, value in changes.items()}, run)
