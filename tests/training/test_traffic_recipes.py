"""The birdview's network for traffic in whole runs, and a policy with objects as the teacher of those with images."""

import numpy as np
import pytest
from commands import DRIVE, final_state, train
from exports import assert_exports_act_alike

import manege
from manege.agents.methods.dagger.dataset import label_buffer
from manege.training.common.seeds import first_seed
from manege.training.config.evaluating import env_keys_for

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_curves")]

TINY = f"{DRIVE} run.eval_every=0 run.demo_episodes=1 demo_env.time_limit=1 algo.batch_size=2 -n 64"
EXTRACTOR = "algo.policy_kwargs.features_extractor_class"


@pytest.mark.parametrize(
    "learner",
    ["traffic --set", "rgb --set env.camera_width=16 env.camera_height=16"],
    ids=["birdview", "cameras"],
)
def test_a_policy_with_objects_teaches_one_with_images_in_the_same_world(learner, monkeypatch):
    monkeypatch.setattr("manege.training.loop.expert._twin", None)  # their keys differ, but need no second world
    objects = f"env.observations=[objects] env.max_objects=3 {EXTRACTOR}=ObjectsExtractor"
    assert train(f"--algo bc {TINY} --run-dir teacher --set {objects}") == 0
    taught = "algo.expert=teacher algo.dagger_labels=8 algo.dagger_beta=1"
    assert train(f"--algo dagger --n-envs 1 {TINY} -n 128 --run-dir run --preset {learner} {taught}") == 0

    teacher, student = manege.load_policy("teacher"), manege.load_policy("run")
    demonstrations = manege.Demonstrations("run/demos")
    assert "objects" not in {*student.observation_space, *demonstrations.observation_space}
    labels = label_buffer(student.observation_space, student.action_space, np.inf)
    labels.load_state_dict(final_state("run")["training"]["parts"]["callback/dagger/wrapper 0"]["labels"])
    assert len(labels) == 8

    # In a replay of the episode that it demonstrated, the teacher takes the same actions from the objects alone.
    keys = env_keys_for(student.plan, "recording")
    env = manege.make_env("carla", **keys | {"observations": [*keys["observations"], "objects"], "max_objects": 3})
    observation, _ = env.reset(seed=first_seed(student.plan.run.seed, "demonstration"))
    for action in demonstrations.read(range(10)).actions:
        np.testing.assert_allclose(
            teacher.predict({"objects": observation["objects"]}, deterministic=True)[0], action, atol=1e-6
        )
        observation = env.step(action)[0]


def test_the_route_extractor_leaves_for_a_program_without_manege():
    network = f"{EXTRACTOR}=RouteExtractor algo.learning_rate=0.01"
    assert train(f"--algo bc --preset traffic {TINY} --run-dir run --set {network}") == 0
    policy = manege.load_policy("run")
    given = manege.make_vec_env("carla", 16, seed=0, **policy.settings.env).reset()
    expected = policy.predict(given, deterministic=True)[0]
    assert np.ptp(expected, axis=0).min() > 1e-3
    assert_exports_act_alike(policy, given, expected, atol=1e-4)
