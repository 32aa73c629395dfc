"""Every kind of exported .zip loads and acts alike where manege cannot be imported, and carries little code."""

import json
import pickle
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch as th

import manege
from manege.training.build.preprocessing import preprocess
from manege.training.config.resolve import resolve
from manege.training.inference.model import build_inference_model
from manege.training.registry import algorithms_with

PRETRAINED = Path(manege.__file__).parent / "pretrained"
SHIPPED = ("ddpg_curriculum-leo", "ppo_gail-carla-cameras", "recurrent_ppo-football")
DISCRETE = ("dqn", "qrdqn", "maskable_ppo", "recurrent_ppo", "ba3c")
CARDS = ("dmc", "combination_q")
MAX_CODE_KB = 150  # without the spaces, whose bounds are as large as an image

ACT_WITHOUT_MANEGE = """
import pickle, sys
sys.modules["manege"] = None
actions = {}
for name, (loader, observations) in pickle.load(sys.stdin.buffer).items():
    actions[name] = loader.load(f"{name}.zip").predict(observations, deterministic=True)[0]
with open("actions.pickle", "wb") as file:
    pickle.dump(actions, file)
"""


def untrained(algorithm, task=None):
    task = task or ("CartPole-v1" if algorithm in DISCRETE else "Pendulum-v1")
    plan = resolve(algorithm, task)
    with closing(manege.make_vec_env(task)) as venv:
        return manege.Policy(build_inference_model(plan, preprocess(venv, plan), th.device("cpu")), plan, None)


def sb3_class(policy):
    if name := policy.plan.algorithm.export_class:
        return getattr(sys.modules[name.partition(":")[0]], name.partition(":")[2])
    known = [*vars(sb3).values(), *vars(sb3_contrib).values()]
    return next(ancestor for ancestor in type(policy.model).__mro__ if ancestor in known)


def test_loading_an_export_leaves_maneges_own_classes_alone():
    policy = untrained("recurrent_ppo")
    before = dict(vars(type(policy.model.policy)))
    manege.export_policy(policy, "model.zip")
    sb3_class(policy).load("model.zip")
    assert {name: value for name, value in vars(type(policy.model.policy)).items() if name in before} == before


@pytest.mark.slow
def test_every_kind_of_zip_acts_alike_without_manege():
    policies = {name: untrained(name) for name in algorithms_with("export") if name not in CARDS}
    policies |= {f"{name}-cards": untrained(name, "doudizhu") for name in (*CARDS, "recurrent_ppo")}
    policies |= {name: manege.load_policy(PRETRAINED / name) for name in SHIPPED}
    cases, expected = {}, {}
    for name, policy in policies.items():
        manege.export_policy(policy, f"{name}.zip")
        policy.observation_space.seed(0)
        observation = policy.observation_space.sample()
        if name.endswith("-cards"):  # a sample would be no hand
            observation = manege.make_vec_env("doudizhu", 8, seed=0).reset()
        elif isinstance(observation, dict):
            observation = {key: observation[key] for key in policy.needed_keys}
            if policy.mask_part is not None:
                observation[policy.mask_part][...] = 1
        cases[name] = sb3_class(policy), observation
        expected[name] = policy.predict(observation, deterministic=True)[0]
        with zipfile.ZipFile(f"{name}.zip") as archive:
            data = json.loads(archive.read("data"))
        code_kb = sum(len(str(value)) for key, value in data.items() if not key.endswith("_space")) / 1e3
        assert code_kb < MAX_CODE_KB, name
    subprocess.run([sys.executable, "-c", ACT_WITHOUT_MANEGE], input=pickle.dumps(cases), check=True)
    for name, actions in pickle.loads(Path("actions.pickle").read_bytes()).items():
        np.testing.assert_allclose(actions, expected[name], atol=1e-5, err_msg=name)
