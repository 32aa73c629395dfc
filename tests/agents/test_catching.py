"""The drone's planner against its simulator."""

import numpy as np
import pytest
import torch as th
from stable_baselines3.common.evaluation import evaluate_policy

import manege
from manege.agents.algorithms.mpc.motion import Estimate, MotionForecaster
from manege.agents.common.updates import optimizer_step
from manege.agents.tasks.drone.forecasters import KeypointForecaster, MobileNetForecaster, PathForecaster
from manege.agents.tasks.drone.mobilenet import mobilenet_v2
from manege.agents.tasks.drone.optics import project, rays
from manege.agents.tasks.drone.problem import Catching, Intercepting


def flown(n_steps, **keys):
    venv = manege.make_vec_env("drone", 16, seed=0, **keys)
    observations = venv.reset()
    for _ in range(n_steps):
        observations = venv.step(np.stack(venv.env_method("expert_action")))[0]
    return (
        venv,
        {key: th.as_tensor(rows) for key, rows in observations.items()},
        th.tensor(np.stack(venv.env_method("labels"))),
    )


def test_its_dynamics_are_the_simulators():
    venv, observations, _ = flown(3, mobility=0.6, image_size=16)
    actions, own = th.rand(16, 5) * 2 - 1, [0, 1, 2, 3, 4, 5, 9]
    foreseen = Catching(venv.action_space).dynamics(observations["state"][:, own], actions[:, :3])
    np.testing.assert_allclose(foreseen, venv.step(actions.numpy())[0]["state"][:, own], atol=1e-6)


def test_given_true_states_it_does_what_the_expert_does():
    venv, observations, labels = flown(12, image_size=16, expert_horizon=3)

    class Oracle(MotionForecaster):
        def estimate(self, observations):
            n = len(observations["state"])
            return Estimate(observations["state"][:, [0, 1, 2, 3, 4, 5, 9]], labels[:n], th.zeros(n, 0))

    keywords = {"problem_class": Catching, "forecaster_class": Oracle, "horizon": 3, "n_candidates": 4000, "rounds": 8}
    policy = manege.MPCPolicy(venv.observation_space, venv.action_space, **keywords)
    with th.no_grad():
        gaps = np.abs(policy._predict(observations, True).numpy() - np.stack(venv.env_method("expert_action")))
    assert gaps[:, :3].mean() < 0.1 and gaps[:, 3:].max() < 0.02


@pytest.mark.parametrize("horizon", [1, 3])
def test_given_the_true_path_it_catches_more_by_planning_to_the_catch(horizon):
    class Oracle(manege.Forecaster):
        def forward(self, observations, horizon, memory):
            n, future = len(observations["state"]), venv.unwrapped.simulator.world.foresee(horizon)
            targets = np.concatenate([future.path, 0 * future.path, 1.0 * ~future.is_open[..., None]], axis=2)
            state = observations["state"][:, [0, 1, 2, 3, 4, 5, 9]]
            return manege.Forecast(state, th.tensor(targets[:n]).float(), th.zeros(n, 0)), None

    rates = []
    for problem, steps in ((Catching, 3), (Intercepting, horizon)):
        venv = manege.make_vec_env("drone", 40, seed=0, image_size=16)
        keywords = {"problem_class": problem, "forecaster_class": Oracle, "horizon": steps, "n_candidates": 200}
        policy = manege.MPCPolicy(venv.observation_space, venv.action_space, **keywords)
        rates.append(
            np.mean(np.array(evaluate_policy(policy, venv, 40, return_episode_rewards=True, warn=False)[0]) > 0)
        )
    assert rates[1] >= 0.9 and rates[1] > rates[0] + 0.1


def test_bare_positions_count_as_certain_and_as_having_room():
    problem, (states, path) = Intercepting(None), th.randn(2, 4, 33, 7, generator=th.Generator().manual_seed(0))
    states[..., 6], path[..., 3:] = 1, 0
    assert th.equal(problem.cost_to_go([states], path), problem.cost_to_go([states], path[..., :3]))
    with pytest.raises(ValueError, match="above 0 for miss_m"):
        Intercepting(None, slop=2)


@pytest.mark.slow
def test_the_path_forecaster_learns_the_path_its_own_error_and_where_there_is_room():
    venv, observations, labels = flown(10, image_size=16, label_steps=33)
    th.manual_seed(0)
    forecaster = PathForecaster(venv.observation_space, widths=(8, 8), head_widths=(32,))
    with pytest.raises(ValueError, match=r"env\.label_steps to 33"):
        forecaster.losses(observations, labels[:, :3])
    # Each observation has two outcomes, 0.4 m apart sideways at the end, so no forecast can be sure there.
    observations = {key: th.cat([part, part]) for key, part in observations.items()}
    labels = th.cat([labels, labels])
    labels[16:, 3:, 1] += th.linspace(0, 0.4, 33)
    optimizer = th.optim.Adam(forecaster.parameters(), 2e-2)
    for update in range(300):
        optimizer.param_groups[0]["lr"] = 2e-2 * (1 - update / 300)
        optimizer_step(optimizer, forecaster.losses(observations, labels)["loss"], 1.0)
    targets, is_open = forecaster(observations, 33, None)[0].targets.detach(), labels[:, 3:, 0].isfinite()
    errors, spreads = (targets[..., :3] - labels[:, 3:]).abs()[is_open], targets[..., 3:6][is_open]
    assert errors[:, [0, 2]].mean() < 0.05 and 0.7 < spreads[:, 1].mean() / errors[:, 1].mean() < 1.3
    assert ((targets[..., 6] < np.log(2)) == is_open).float().mean() > 0.95 > is_open.float().mean()


def test_its_optics_are_the_renderers_and_the_camera_follows_the_object():
    venv = manege.make_vec_env("drone", 16, seed=0, objects="basketball", image_size=128)
    venv.reset()
    looks = venv.unwrapped.simulator.world.scenes.looks
    looks.palette[:], looks.palette[:, -2:], looks.sun[:], looks.ambient[:] = 0, 255, 0, 1
    for aside in (0, 0, 0, 0.06):
        observations = venv.step(np.stack(venv.env_method("expert_action")) + np.array([0, 0, 0, aside, -aside]))[0]
    poses, points = th.tensor(observations["poses"][:, -5:]), th.tensor(np.stack(venv.env_method("labels"))[:, 0])
    places, depths = project(points, poses)
    shown, ticks = observations["frames"][:, -1] / 255, (np.arange(128) + 0.5) / 64 - 1
    centres = np.stack([shown.sum(axis=1) @ ticks, shown.sum(axis=2) @ ticks], axis=1) / shown.sum(axis=(1, 2))[:, None]
    np.testing.assert_allclose(places, centres, atol=0.015)
    assert (places[:, 0] < -0.15).all() and places.abs().max() < 0.45
    th.testing.assert_close(poses[:, :3] + depths[:, None] * rays(places, poses), points)


def test_the_small_forecaster_learns_where_the_object_is_in_rooms_that_it_has_not_seen():
    def flights(room, n_steps):
        """Under random thrust and with a stray aim, so that the drone's own state gives little away."""
        venv, steps = manege.make_vec_env("drone", 64, seed=0, room=room, objects="basketball", image_size=32), []
        venv.reset()
        for _ in range(n_steps):
            actions = np.stack(venv.env_method("expert_action")) * [0, 0, 0, 1, 1]
            observations = venv.step(actions + rng.uniform(-1, 1, (64, 5)) * [1, 1, 1, 0.1, 0.2])[0]
            steps.append(observations | {"labels": np.stack(venv.env_method("labels"))})
        return venv, {key: th.tensor(np.concatenate([step[key] for step in steps])) for key in steps[0]}

    rng = np.random.default_rng(0)
    th.manual_seed(0)
    (venv, training), (_, test) = flights("train", 20), flights("test", 20)
    forecaster = KeypointForecaster(venv.observation_space, widths=(8, 16))
    optimizer = th.optim.Adam(forecaster.parameters(), 1e-2)
    for rows in th.randint(1280, (300, 32)):
        optimizer.zero_grad()
        forecaster.losses({key: part[rows] for key, part in training.items()}, training["labels"][rows])[
            "loss"
        ].backward()
        optimizer.step()
    seeing, blind = (
        forecaster.losses(test | {"frames": frames}, test["labels"])["position_error"]
        for frames in (test["frames"], test["frames"].roll(1, 0))
    )
    assert seeing < 0.2 and blind > 2 * seeing


def test_the_published_network_has_mobilenets_size_and_forecasts_alike_twice():
    assert (
        sum(values.numel() for values in mobilenet_v2(3).parameters()) == 2_223_872
    )  # as published, less its classifier
    venv, observations, labels = flown(1, image_size=32)
    keywords = {"problem_class": Catching, "forecaster_class": MobileNetForecaster}
    forecaster = manege.MPCPolicy(venv.observation_space, venv.action_space, **keywords).train().forecaster
    first, second = (forecaster.estimate(observations) for _ in range(2))
    assert first.features.shape == (16, 256) and th.equal(first.features, second.features)
    errors = (first.motion - labels).abs().mean(dim=(0, 2))
    assert forecaster.losses(observations, labels)["loss"].item() == pytest.approx(
        (errors[0] + 0.1 * errors[1:].sum()).item()
    )
