"""Recurrent PPO: the tree of choices, the chunks, and learning with memory and masks."""

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import torch as th
from commands import final_state, learned, place, train
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from scipy.stats import entropy as divergence
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from toys import Doors

import manege
from manege.agents.algorithms.recurrent.plays import MAX_EPISODE_STEPS, PlaySearch
from manege.agents.algorithms.recurrent.policy import MultiInputLstmPolicy
from manege.agents.algorithms.recurrent.tree import TreeDistribution
from manege.agents.algorithms.recurrent.unrolling import unroll

DOORS = "--algo recurrent_ppo --env toys:Doors-v0 --n-envs 2 --set algo.mask_key=action_mask algo.n_steps=16"
DOORS += " algo.batch_size=16 algo.n_epochs=1 algo.policy_kwargs.lstm_hidden_size=8 run.eval_episodes=2"
SKIPPING = "algo.policy=SkipLstmPolicy algo.policy_kwargs.action_prior=[3,1,1,1,1,2] algo.ent_coef=0.1"
TREE = "algo.policy_kwargs.action_tree=[[0],[1,0],[1,1],[1,2],[1,3],[2]]"


def doors_model(policy="MultiInputLstmPolicy", **keywords):
    network = {"lstm_hidden_size": 16, "net_arch": [], "action_tree": Doors.TREE} | keywords.pop("network", {})
    network |= {"net_arch": [32]} if policy == "SkipLstmPolicy" else {}
    sizes = {"n_steps": 16, "batch_size": 64, "chunk_length": 8, "mask_key": "action_mask", "seed": 0} | keywords
    venv = manege.make_vec_env("toys:Doors-v0", 8, seed=0)
    return manege.RecurrentPPO(policy, venv, policy_kwargs=network, device="cpu", **sizes)


@st.composite
def trees(draw):
    drawn = draw(st.sets(st.lists(st.integers(0, 3), min_size=1, max_size=3).map(tuple), min_size=1, max_size=12))
    paths = [path for path in sorted(drawn) if not any(other[: len(path)] == path != other for other in drawn)]
    paths = draw(st.permutations(paths))
    return paths, draw(st.lists(st.booleans(), min_size=len(paths), max_size=len(paths)).filter(any))


@given(trees(), st.integers(0, 100))
def test_a_tree_gives_what_walking_it_head_by_head_gives(tree, seed):
    paths, legal = tree
    distribution = TreeDistribution(paths, len(paths))
    logits = np.random.default_rng(seed).normal(0, 2, distribution.action_dim)
    heads = np.split(logits, np.cumsum(distribution.widths)[:-1])
    allowed = [path for path, is_legal in zip(paths, legal) if is_legal]

    def chances(start):
        depth = len(start)
        weights = {path[depth]: np.exp(heads[depth][path[depth]]) for path in allowed if path[:depth] == start}
        return {choice: weight / sum(weights.values()) for choice, weight in weights.items()}

    def entropy(start):
        onward = {} if start in paths else chances(start)
        return sum(chance * (entropy((*start, choice)) - np.log(chance)) for choice, chance in onward.items())

    greedy = ()
    while greedy not in paths:
        greedy += (max(chances(greedy), key=chances(greedy).get),)
    joint = [np.prod([chances(p[:n])[p[n]] for n in range(len(p))]) if p in allowed else 0 for p in paths]

    distribution.proba_distribution(th.tensor(logits[None], dtype=th.float32), th.tensor([legal]))
    np.testing.assert_allclose(distribution.log_prob(th.arange(len(paths))).exp(), joint, atol=1e-5)
    assert distribution.entropy().item() == pytest.approx(entropy(()), abs=1e-4)
    assert paths[distribution.mode().item()] == greedy and legal[distribution.sample().item()]


def test_a_head_learns_only_from_actions_that_reach_it():
    logits = th.randn(2, 7, requires_grad=True)
    TreeDistribution(Doors.TREE, 6).proba_distribution(logits).log_prob(th.tensor([0, 2])).sum().backward()
    assert (logits.grad.abs() > 1e-6).tolist() == [[True] * 3 + [False] * 4, [True] * 7]


@given(st.lists(st.booleans(), min_size=12, max_size=12), st.sampled_from([1, 2, 4, 12]))
def test_unrolling_gives_the_outputs_and_gradients_of_stepping(starts, n_chunks):
    th.manual_seed(0)
    lstm, inputs, states = th.nn.LSTM(3, 4, 2), th.randn(12, 3, requires_grad=True), th.randn(2, 2, n_chunks, 4)
    ours = unroll(lstm, inputs, tuple(states), th.tensor(starts).float())
    theirs = RecurrentActorCriticPolicy._process_sequence(inputs, tuple(states), th.tensor(starts).float(), lstm)[0]
    th.testing.assert_close(ours, theirs)
    th.testing.assert_close(
        *(th.autograd.grad(out.sin().sum(), [inputs, *lstm.parameters()]) for out in (ours, theirs))
    )


@pytest.mark.parametrize(
    "network",
    [
        {"n_lstm_layers": 2, "share_features_extractor": False},
        {"shared_lstm": True, "enable_critic_lstm": False},
        {"enable_critic_lstm": False, "action_tree": None},
    ],
)
def test_before_an_update_every_step_is_dealt_once_and_its_ratio_is_one(network):
    model = doors_model(learning_rate=0, n_epochs=1, network=network)
    th.nn.init.normal_(model.policy.action_net.weight, std=3)  # so that a wrong state would show
    buffer = model.learn(256).rollout_buffer
    batches = list(buffer.get(48))
    assert [len(batch.actions) for batch in batches] == [48, 40, 40] and buffer.episode_starts[1:8].any()
    assert sorted(th.cat([batch.returns for batch in batches]).tolist()) == sorted(buffer.returns.ravel().tolist())
    for batch in batches:
        values, log_probs, _ = model.policy.evaluate_actions(
            batch.observations, batch.actions.flatten().long(), batch.lstm_states, batch.episode_starts
        )
        th.testing.assert_close((log_probs, values.flatten()), (batch.old_log_prob, batch.old_values))
    ends = buffer.episode_starts[1:] == 1  # what follows an episode adds nothing to its return
    np.testing.assert_allclose(buffer.returns[:-1][ends], buffer.rewards[:-1][ends], atol=1e-6)


def test_with_no_masks_an_update_is_that_of_sb3_contrib():
    keywords = {"n_steps": 48, "batch_size": 96, "n_epochs": 1, "seed": 0, "device": "cpu", "learning_rate": 1}
    keywords["policy_kwargs"] = {"lstm_hidden_size": 8, "optimizer_class": th.optim.SGD}
    changes = []
    for kind in (manege.RecurrentPPO, sb3_contrib.RecurrentPPO):
        model = kind(
            "MlpLstmPolicy", manege.make_vec_env("masked_toys:AnySpaces-v0", 2, seed=0, acts="plain"), **keywords
        )
        before = model.policy.parameters_to_vector()
        with pytest.MonkeyPatch.context() as patch:  # it would cut one sequence at a random step
            patch.setattr(np.random, "randint", lambda *_, **__: 0)
            changes.append(model.learn(96).policy.parameters_to_vector() - before)
    assert np.abs(changes[0]).max() > 0.01
    np.testing.assert_allclose(*changes, atol=1e-5)


@pytest.mark.parametrize(("policy", "ent_coef"), [("MultiInputLstmPolicy", 0.0), ("SkipLstmPolicy", 0.2)])
def test_it_learns_a_task_that_needs_memory_and_masks(policy, ent_coef):
    model = doors_model(policy, ent_coef=ent_coef, learning_rate=1e-2, n_epochs=4, gamma=0.9).learn(5000)
    assert evaluate_policy(model, manege.make_vec_env("toys:Doors-v0", 8, seed=1000), 80)[0] > 0.9  # chance is 0.25


@pytest.mark.parametrize("tree", [Doors.TREE, None])
def test_an_untrained_policy_acts_as_its_prior_says(tree):
    weights, legal = [10, 1, 2, 3, 4, 0.5], np.ones((1, 6), np.int8)
    policy = doors_model("SkipLstmPolicy", network={"action_tree": tree, "action_prior": weights}).policy
    seen = policy.obs_to_tensor({"cue": np.ones((1, 4), np.float32), "action_mask": legal})[0]
    distribution = policy.get_distribution(seen, tuple(th.zeros(2, 1, 1, 16)), th.ones(1))[0]
    np.testing.assert_allclose(distribution.distribution.probs.detach()[0], np.divide(weights, 20.5), rtol=0.05)


def test_the_entropy_bonus_is_relative_to_the_prior_over_the_legal_actions():
    policy = doors_model(network={"action_prior": [10, 1, 2, 3, 4, 5]}).policy
    th.nn.init.normal_(policy.action_net.bias)
    seen = policy.obs_to_tensor({"cue": np.ones((3, 4), np.float32), "action_mask": [[1, 0, 1, 1, 0, 0]] * 3})[0]
    states = RNNStates(*[tuple(th.zeros(2, 1, 3, 16))] * 2)
    _, log_probs, bonus = policy.evaluate_actions(seen, th.tensor([0, 2, 3]), states, th.ones(3))
    assert bonus[0].item() == pytest.approx(-divergence(log_probs.exp().detach(), [10, 2, 3]), abs=1e-5)


class Safe(gym.Env):
    """Three actions. A first 1 opens it in half of the episodes; `CODE` always does, and nothing near it ever does."""

    CODE = (2, 0, 3)
    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(4)  # it shows the step

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.actions = ()
        return 0, {}

    def step(self, action):
        self.actions += (int(action),)
        is_over = len(self.actions) == len(self.CODE)
        is_open = is_over and (self.actions == self.CODE or (self.actions[0] == 1 and self.np_random.random() < 0.5))
        return len(self.actions), float(is_open), is_over, False, {"is_success": is_open} if is_over else {}


@pytest.mark.parametrize(("search_share", "success"), [(0.8, 1.0), pytest.param(0, 0.5, marks=pytest.mark.slow)])
def test_the_search_finds_a_play_that_the_gradient_passes_by(search_share, success):
    network = {"action_prior": [4, 1, 1, 1], "lstm_hidden_size": 8, "net_arch": [32]}
    keywords = {"n_steps": 3, "batch_size": 192, "n_epochs": 1, "learning_rate": 3e-3, "policy_kwargs": network}
    venv = make_vec_env(Safe, 64, seed=0)
    model = manege.RecurrentPPO("SkipLstmPolicy", venv, search_share=search_share, seed=0, device="cpu", **keywords)
    assert evaluate_policy(model.learn(16_000), venv, 320)[0] == pytest.approx(success, abs=0.1)


def test_the_search_replaces_masked_actions_and_gives_up_on_long_episodes():
    search = PlaySearch([1, 5, 2, 1], 1, seed=0)
    search.planned[0] = [0, 0, 3]
    masks = np.array([[[1, 1, 1, 1]], [[0, 1, 1, 1]], [[1, 0, 1, 0]]], bool)
    assert [search.act(mask).item() for mask in masks] == [0, 1, 2]
    assert {search.act(masks[2]).item() for _ in range(MAX_EPISODE_STEPS - 3)} == {0, 2}
    assert not search.has_long_episodes and search.act(None).size and search.has_long_episodes


@pytest.mark.parametrize("step", [64, 192])
def test_a_run_resumes_exactly_during_its_search_and_after_it(step, monkeypatch):
    flags = f"{DOORS} algo.search_share=0.7 run.checkpoint_every=64 run.keep_checkpoints=9 run.eval_every=0"
    with pytest.raises(ValueError, match="is_success"):
        train(f"{flags} -n 64 --run-dir unscored")
    plain = Doors.step

    def with_success(self, action):
        *rest, info = plain(self, action)
        return *rest, info | {"is_success": rest[1] > 0}

    monkeypatch.setattr(Doors, "step", with_success)
    assert train(f"{flags} -n 256 --run-dir run") == 0
    assert train(f"--resume {place(step)} --run-dir copy") == 0
    np.testing.assert_equal(final_state("copy"), final_state("run"))
    assert any(row.get("search/plays") for row in learned("run"))
    assert train(f"{flags} -n 64 --init-from run --run-dir tuned") == 0
    assert not any("search/plays" in row for row in learned("tuned"))


def test_a_checkpoint_from_before_the_search_existed_resumes():
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(manege.RecurrentPPO, "state_dict")
        assert train(f"{DOORS} -n 32 --run-dir old") == 0
    assert train("--resume old -n 64") == train(f"{DOORS} -n 64 --run-dir new") == 0
    np.testing.assert_equal(*(manege.load_policy(run).model.policy.parameters_to_vector() for run in ("old", "new")))


def test_each_dimension_of_an_action_has_its_own_flags():
    observations = spaces.Dict(legal=spaces.MultiBinary(5))
    policy = MultiInputLstmPolicy(observations, spaces.MultiDiscrete([2, 3]), lambda _: 0, mask_key="legal")
    actions = policy.predict({"legal": np.tile([0, 1, 1, 0, 1], (50, 1))})[0]
    assert set(map(tuple, actions.tolist())) == {(1, 0), (1, 2)}
    with pytest.raises(ValueError, match="allows no action"):
        policy.predict({"legal": np.array([0, 0, 1, 1, 1])})


@pytest.mark.parametrize("more", ["", SKIPPING])
def test_masks_and_heads_survive_normalising_resuming_and_exporting(more):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert train(f"{DOORS} {TREE} {more} algo.normalize=true run.checkpoint_every=32 -n 64 --run-dir run") == 0
    assert train(f"--resume {place(32)} --run-dir copy") == 0
    np.testing.assert_equal(final_state("copy"), final_state("run"))

    policy, rng = manege.load_policy("run"), np.random.default_rng(0)
    masks = np.eye(6, dtype=np.int8)[rng.integers(6, size=(2, 40))].max(axis=0)
    observations = {"cue": rng.random((40, 4), np.float32), "action_mask": masks}
    actions = policy.predict(observations, deterministic=True)[0]
    assert masks[np.arange(40), actions].all()
    for name in ("model.zip", "model.onnx"):
        manege.export_policy(policy, name)
    from_zip = sb3_contrib.RecurrentPPO.load("model.zip").predict(observations, deterministic=True)[0]
    states = dict.fromkeys(("hidden", "cell"), np.zeros((40, 1, 8), np.float32))
    from_onnx = onnxruntime.InferenceSession("model.onnx").run(None, observations | states)[0]
    assert from_zip.tolist() == from_onnx.tolist() == actions.tolist()


def test_a_mask_under_the_usual_name_holds_without_being_named():
    model = manege.RecurrentPPO("MultiInputLstmPolicy", gym.make("Doors-v0"), n_steps=32, batch_size=32, n_epochs=1)
    assert model.learn(32).policy.mask_key == "action_mask"  # Doors raises at an illegal action


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("algo.chunk_length=5", "does not divide n_steps 16. Try 16"),
        ("algo.policy=SkipLstmPolicy algo.policy_kwargs.net_arch=[]", "need a hidden layer"),
        ("algo.search_share=1", "from 0 to under 1"),
        ("algo.mask_key=mask", "no part 'mask'"),
        ("algo.mask_key=cue", "should be MultiBinary(6)"),
        ("algo.frame_stack=2", "not stacked"),
        ("algo.policy_kwargs.action_tree=[[0],[1]]", "each of the 6 actions"),
        ("algo.policy_kwargs.action_prior=[1,1]", "a weight above 0 for each of the 6 actions"),
        ("algo.policy_kwargs.action_prior=[1,1,1,1,1,0]", "a weight above 0"),
        ("algo.policy=SkipLstmPolicy algo.policy_kwargs.shared_lstm=true", "critic has its own LSTM"),
        (TREE.replace("[2]", "[1]"), "[1, 0] starts with [1]"),
        (TREE.replace("[2]", "[-1]"), "its choices, as in"),
        (TREE.replace("[2]", "[99999999]"), "Number its choices from 0"),
    ],
)
def test_bad_keys_are_refused(keys, words, capsys):
    assert train(f"{DOORS} {keys} --run-dir run") == 2
    assert words in " ".join(capsys.readouterr().err.split())
