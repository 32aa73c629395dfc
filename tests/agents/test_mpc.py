"""The planner, with no simulator of ours."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import manege
from manege.agents.algorithms.mpc import planning
from manege.agents.algorithms.mpc.motion import extrapolate, kalman_step
from manege.agents.methods.curriculum.inheritance import reinitialise_networks
from manege.training.build.model_state import training_state

STATES, PUSHES = spaces.Box(-9, 9, (2,)), spaces.Box(-2, 4, (1,))


class Cart(manege.ControlProblem):
    """A position and a velocity. It should reach zero, and pushing costs a little."""

    widest = 0

    def dynamics(self, states, actions):
        self.widest = max(self.widest, states.shape[0] * states.shape[1])
        velocity = states[..., 1:] + 0.5 * actions
        return th.cat([states[..., :1] + velocity, velocity], dim=-1)

    def cost(self, states, actions, targets):
        return states[..., 0] ** 2 + 0.1 * actions[..., 0] ** 2


def cost_by_hand(state, pushes):
    (position, velocity), total = state, 0
    for push in pushes:
        velocity += 0.5 * push
        position += velocity
        total += position**2 + 0.1 * push**2
    return total


def planner(**keywords):
    return manege.MPCPolicy(STATES, PUSHES, **{"problem_class": Cart, "horizon": 2} | keywords)


@pytest.mark.parametrize(("sampler", "n_candidates"), [("uniform", 40_000), ("cross_entropy", 800)])
def test_it_finds_what_exhaustive_search_finds(sampler, n_candidates):
    states, grid = [(-1.0, 0.0), (2.0, 1.0), (0.3, -0.8), (-5.0, -1.0)], np.linspace(-2, 4, 121).tolist()
    best = [min(itertools.product(grid, repeat=2), key=lambda pushes: cost_by_hand(state, pushes)) for state in states]
    actions, _ = planner(sampler=sampler, n_candidates=n_candidates).predict(np.array(states), deterministic=True)
    assert actions[:, 0] == pytest.approx([pushes[0] for pushes in best], abs=0.15)


class Coasting(Cart):
    """It should also be near a target after coasting for three steps beyond the horizon."""

    n_steps_beyond = 3

    def cost_to_go(self, states, targets):
        return (states[-1][..., 0] + 3 * states[-1][..., 1] - targets[:, -1]) ** 2


class Counting(manege.Forecaster):
    def forward(self, observations, horizon, memory):
        forecast, _ = super().forward(observations, horizon, memory)
        return forecast._replace(targets=th.arange(1.0, horizon + 1).expand(len(observations), -1)[..., None]), None


def test_the_cost_to_go_is_added_to_the_horizons_and_sees_the_targets_beyond_it():
    def total(pushes):
        velocities = 0.5 * np.cumsum(pushes)
        return cost_by_hand((1, 0), pushes) + (1 + velocities.sum() + 3 * velocities[-1] - 5) ** 2

    best = min(itertools.product(np.linspace(-2, 4, 61), repeat=2), key=total)
    policy = planner(problem_class=Coasting, forecaster_class=Counting, sampler="uniform", n_candidates=40_000)
    assert policy.predict(np.array([1.0, 0.0]), deterministic=True)[0] == pytest.approx(best[0], abs=0.15)


def test_a_search_keeps_the_cheapest_of_all_its_blocks(monkeypatch):
    monkeypatch.setattr(planning, "BLOCK", 7)
    choices, state = list(itertools.product([-1, 0, 1], repeat=3)), (1.5, 0.25)
    blocks = (step for block in th.tensor(choices).float().split(7) for step in block.T)
    forecast = manege.Forecast(th.tensor([state]), th.zeros(1, 3, 0), th.zeros(1, 0))
    plans = planning.search(Cart(PUSHES), forecast, lambda *_: next(blocks)[None, :, None], 27, keep=4)
    by_hand = sorted((cost_by_hand(state, 1 + 3 * np.array(each)), each) for each in choices)[:4]
    assert plans.costs[0].tolist() == pytest.approx([cost for cost, _ in by_hand])
    assert plans.actions[0, :, :, 0].tolist() == [list(each) for _, each in by_hand]


@pytest.mark.parametrize("sampler", ["uniform", "learned", "cross_entropy"])
def test_memory_is_bounded_and_a_deterministic_action_does_not_depend_on_the_batch(sampler, monkeypatch):
    monkeypatch.setattr(planning, "BLOCK", 100)
    states = np.random.default_rng(0).normal(size=(9, 2))
    for n_candidates in (30, 1000):
        policy = planner(sampler=sampler, n_candidates=n_candidates)
        together = policy.predict(states, deterministic=True)[0]
        np.testing.assert_allclose(
            together, [policy.predict(state, deterministic=True)[0] for state in states], atol=1e-5
        )
        assert policy.problem.widest <= 100 and (policy.predict(states)[0] != together).any()


def test_the_learned_sampler_is_asked_in_each_candidates_own_state():
    policy, seen = planner(sampler="learned", n_candidates=5, horizon=3), []
    policy.learned.states.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0]))
    policy.predict(np.ones(2), deterministic=True)
    assert [len(states[0].unique(dim=0)) > 1 for states in seen] == [False, True, True]


def test_a_lone_deterministic_candidate_is_the_learned_mean():
    policy = planner(sampler="learned", n_candidates=1)
    mean = policy.learned(th.ones(1, 2))[0].mean.item()
    assert policy.predict(np.ones(2), deterministic=True)[0] == pytest.approx(1 + 3 * mean, abs=1e-5)


def test_a_least_deviation_lets_the_search_escape_a_narrow_sampler():
    def action(**keywords):
        policy = planner(sampler="learned", horizon=1, **keywords)
        with th.no_grad():  # it proposes a push of 4, and is sure
            policy.learned.mean[-1].weight.zero_(), policy.learned.mean[-1].bias.fill_(1)
            policy.learned.deviation[-1].bias.fill_(-20)
        return policy.predict(np.zeros(2), deterministic=True)[0].item()

    assert action() > 2 and abs(action(search_deviation=1)) < 0.1
    assert action(search_deviation=1, n_candidates=1) == 4


def test_the_sampler_is_scored_on_its_own_draws():
    policy = planner(sampler="learned", n_candidates=50)
    policy.rollout_sampler = None
    with th.no_grad():
        actions, _, log_probs = policy(th.ones(4000, 2))
        gaussian, _ = policy.learned(policy.last_sampler_inputs)
    standardised = (policy.last_sampled - gaussian.mean) / gaussian.stddev
    assert (standardised.mean(), standardised.std()) == pytest.approx((0, 1), abs=0.06)
    th.testing.assert_close(actions, 1 + 3 * policy.last_sampled.clamp(-1, 1))
    th.testing.assert_close(log_probs, gaussian.log_prob(policy.last_sampled)[:, 0])


def test_a_roll_out_moves_and_then_accelerates():
    assert extrapolate(th.tensor([[[10.0], [2.0], [-1.0]]]), 4).flatten().tolist() == [12, 13, 13, 12]


def test_the_kalman_filter_is_the_textbooks():
    measurements, memory = np.random.default_rng(0).normal(np.arange(8) * 0.1, 0.03), th.zeros(1, 1, 5)
    step, mean, covariance = np.array([[1, 1], [0, 1]]), np.array([measurements[0], 0]), np.diag([0.03, 0.1]) ** 2
    for index, measured in enumerate(measurements):
        memory = kalman_step(memory, th.tensor([[measured]]), 0.03, 0.02, 0.1)
        if index:
            mean, covariance = step @ mean, step @ covariance @ step.T + np.diag([0, 0.02**2])
            gain = covariance[:, 0] / (covariance[0, 0] + 0.03**2)
            mean, covariance = mean + gain * (measured - mean[0]), covariance - np.outer(gain, covariance[0])
        assert memory.flatten().tolist() == pytest.approx([*mean, *covariance[np.triu_indices(2)]], abs=1e-9)


class Riddle(gym.Env):
    """One step, which pays for an action near a goal. The observation shows the goal negated."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = self.np_random.uniform(-0.8, 0.8, 1).astype(np.float32)
        return -self.goal, {}

    def step(self, action):
        return -self.goal, -float(abs(action - self.goal)[0]), True, False, {}

    def labels(self):
        return self.goal


class Guesser(manege.Forecaster):
    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.guess = th.nn.Sequential(th.nn.Dropout(0.02), th.nn.Linear(1, 1))

    def forward(self, observations, horizon, memory):
        targets = self.guess(observations)[:, None].expand(-1, horizon, -1)
        return manege.Forecast(0 * observations, targets, observations), None

    def losses(self, observations, labels):
        return {"loss": (self.guess(observations) - labels).abs().mean()}


class Reaching(manege.ControlProblem):
    forecaster_class = Guesser

    def dynamics(self, states, actions):
        return states + actions

    def cost(self, states, actions, targets):
        return (states - targets).abs()[..., 0]


@pytest.mark.parametrize("imitation_steps", [0, 10**6])
def test_the_forecaster_learns_first_and_is_frozen_while_the_sampler_learns(imitation_steps):
    venv = make_vec_env(Riddle, 16, seed=0)
    keys = {"forecaster_steps": 1024, "forecaster_learning_rate": 0.1, "forecaster_batch_size": 16, "horizon": 1}
    keys |= {"n_steps": 8, "batch_size": 64, "learning_rate": 3e-3, "sampler": "learned", "n_candidates": 200}
    model = manege.MPC("MPCPolicy", venv, problem_class=Reaching, imitation_steps=imitation_steps, seed=0, **keys)

    def error(n_candidates):
        model.policy.n_candidates = n_candidates
        return -evaluate_policy(model, venv, n_eval_episodes=160, deterministic=False)[0]

    assert error(200) > 0.15
    model.learn(1024)
    assert error(200) < 0.05 and error(1) > 0.4
    taught = model.policy.forecaster.guess[1].weight.item()
    model.policy.n_candidates = 200
    model.learn(2048, reset_num_timesteps=False)
    assert error(1) < 0.2 and model.policy.forecaster.guess[1].weight.item() == taught
    assert not model.policy.train().forecaster.training

    model.save("planner.zip")
    loaded = manege.MPC.load("planner.zip", horizon=4).policy
    assert (loaded.forecaster.guess[1].weight.item(), loaded.n_candidates, loaded.horizon) == (taught, 1, 4)


def test_half_of_the_environments_act_more_weakly_only_while_the_forecaster_learns():
    class Straining(Reaching):
        def cost(self, states, actions, targets):
            return -actions[..., 0]

    def note(variables, _):
        taken.append(variables["actions"][:, 0].copy())
        return True

    keys, taken = {"forecaster_steps": 10, "forecaster_action_scale": 0.2, "n_steps": 2, "batch_size": 10}, []
    venv = make_vec_env(Riddle, 5, seed=0)
    manege.MPC("MPCPolicy", venv, problem_class=Straining, sampler="uniform", horizon=1, seed=0, **keys).learn(20, note)
    np.testing.assert_allclose(taken, [[1, 1, 1, 0.6, 0.2]] * 2 + [[1] * 5] * 2, atol=0.02)


class Shapeless(Cart):
    def cost(self, states, actions, targets):
        return actions**2


class Endless(Cart):
    def cost_to_go(self, states, targets):
        return states[-1]


def test_a_stage_with_new_networks_leaves_the_forecaster_its_optimiser():
    keys = {
        "forecaster_steps": 16,
        "n_steps": 8,
        "batch_size": 8,
        "sampler": "learned",
        "n_candidates": 4,
        "horizon": 1,
    }
    model = manege.MPC("MPCPolicy", make_vec_env(Riddle, 2, seed=0), problem_class=Reaching, **keys).learn(32)
    assert model.forecaster_optim.state and model.policy.optimizer.state
    assert len(training_state(model, {})["parts"]["teacher"]["state"]) == 2  # the key in stored checkpoints
    model.save("planner.zip")
    assert len(manege.MPC.load("planner.zip").forecaster_optim.state) == 2
    reinitialise_networks(model)
    assert len(model.forecaster_optim.state) == 2 and not model.policy.optimizer.state


class ShortSighted(manege.Forecaster):
    def forward(self, observations, horizon, memory):
        return super().forward(observations, 1, memory)


class Unpaired(manege.Forecaster):
    def forward(self, observations, horizon, memory):
        return super().forward(observations, horizon, memory)[0]


def test_a_plan_whose_every_cost_is_nan_is_pointed_out():
    with pytest.warns(UserWarning, match="arbitrary"):
        planner().predict(np.full(2, np.nan))


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"problem_class": Shapeless}, r"Shapeless.cost should return a tensor of shape \(2, 3\), not \(2, 3, 1\)"),
        ({"problem_class": Endless}, r"Endless.cost_to_go should return a tensor of shape \(2, 3\)"),
        ({"forecaster_class": ShortSighted}, r"targets of shape \(2, 4, any\), not \(2, 1, 0\)"),
        ({"forecaster_class": Unpaired}, "should return a pair"),
        ({"sampler": "cem"}, "cross_entropy"),
        ({"forecast": "kalman"}, "needs a MotionForecaster"),
    ],
)
def test_a_bad_planner_is_refused(keywords, words):
    with pytest.raises(ValueError, match=words):
        planner(**keywords)
