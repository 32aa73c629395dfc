"""An export takes the task's own observations, and gives legal actions in the task's own space."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch as th
from commands import evaluate, train
from toys import Nim

import manege
from manege.training.build.preprocessing import preprocess
from manege.training.config.resolve import resolve
from manege.training.inference.model import build_inference_model

CLASSES = {"ppo": sb3.PPO, "dqn": sb3.DQN, "recurrent_ppo": sb3_contrib.RecurrentPPO}
SIZES = {"ppo": "algo.n_steps=4 algo.batch_size=8", "dqn": "algo.buffer_size=9 algo.learning_starts=0"}
SIZES["recurrent_ppo"] = f"{SIZES['ppo']} algo.policy_kwargs.lstm_hidden_size=4"


def exported(algo, env, **keys):
    """A policy with random weights, whose actions vary, and a batch of its observations."""
    changes = " ".join(f"env.{key}={value}" for key, value in keys.items())
    flags = f"--algo {algo} --env {env} --n-envs 2 -n 8 --run-dir run --set run.eval_every=0 {SIZES[algo]} {changes}"
    assert train(flags) == 0
    policy = export_with_random_weights(manege.load_policy("run"))
    return policy, manege.make_vec_env(env, n_envs=24, seed=0, **keys).reset()


def export_with_random_weights(policy, std=1.0):
    generator = th.Generator().manual_seed(0)
    for weights in policy.model.policy.parameters():
        weights.data.normal_(std=std, generator=generator)
    manege.export_policy(policy, "model.zip")
    manege.export_policy(policy, "model.onnx")
    return policy


@pytest.mark.parametrize(
    ("algo", "shown", "taken"),
    [
        ("ppo", "grid", "grid"),
        ("dqn", "masked", "shifted"),
        pytest.param("ppo", "shifted", "integers", marks=pytest.mark.slow),
        pytest.param("ppo", "box", "switches", marks=pytest.mark.slow),
    ],
)
def test_both_exports_act_in_the_spaces_of_the_task(algo, shown, taken):
    policy, observations = exported(algo, "extras:Spaces-v0", shown=shown, taken=taken)
    expected = policy.predict(observations, deterministic=True)[0]
    assert len(np.unique(expected, axis=0)) > 1 and all(action in policy.action_space for action in expected)
    inputs = dict(observations) if shown == "masked" else {"observation": observations}
    for actions in (
        CLASSES[algo].load("model.zip").predict(observations, deterministic=True)[0],
        onnxruntime.InferenceSession("model.onnx").run(None, inputs)[0],
    ):
        np.testing.assert_array_equal(actions, expected, strict=True)


@pytest.mark.parametrize("algo", ["ppo", pytest.param("recurrent_ppo", marks=pytest.mark.slow)])
def test_both_exports_take_the_masks_of_a_task_that_has_them(algo):
    policy, observations = exported(algo, "toys:Cue-v0")
    masks = np.eye(4, dtype=bool)[np.arange(24) % 4] | np.eye(4, dtype=bool)[np.arange(24) // 6]
    expected = policy.predict(observations, deterministic=True, action_masks=masks)[0]
    network = CLASSES[algo].load("model.zip").policy
    np.testing.assert_array_equal(network.predict(observations, deterministic=True, action_masks=masks)[0], expected)
    inputs = {"observation": observations, "action_masks": masks}
    inputs |= dict.fromkeys(("hidden", "cell") if algo == "recurrent_ppo" else (), np.zeros((24, 1, 4), np.float32))
    np.testing.assert_array_equal(onnxruntime.InferenceSession("model.onnx").run(None, inputs)[0], expected)
    assert masks[np.arange(24), expected].all()


def test_both_exports_of_dmc_take_its_best_legal_action():
    assert train("--algo dmc --env toys:Nim-v0 -n 8 --run-dir run --set run.eval_every=0 algo.side_key=side") == 0
    policy = export_with_random_weights(manege.load_policy("run"))
    observations = {
        key: np.stack([Nim.observation(n, 0)[key] for n in range(1, 11)]) for key in Nim().observation_space
    }
    expected = policy.predict(observations, deterministic=True)[0]
    assert len(set(expected)) > 1
    np.testing.assert_array_equal(sb3.PPO.load("model.zip").predict(observations, deterministic=True)[0], expected)
    np.testing.assert_array_equal(onnxruntime.InferenceSession("model.onnx").run(None, observations)[0], expected)


@pytest.mark.parametrize(
    ("algo", "bidding", "network"),
    [
        ("dmc", False, {"per_seat": True, "features_extractor_kwargs": {"history_width": 8}}),
        ("combination_q", True, {}),
        ("recurrent_ppo", True, {"sub_actions": True}),
    ],
)
@pytest.mark.slow
def test_both_exports_of_a_card_policy_make_its_moves_through_whole_games(algo, bidding, network):
    plan = resolve(algo, "doudizhu", changes={"env.bidding": bidding, "algo.policy_kwargs": network})
    venv = manege.make_vec_env("doudizhu", 5, seed=0, opponent="self", bidding=bidding)
    model = build_inference_model(plan, preprocess(venv, plan), th.device("cpu"))
    policy = export_with_random_weights(manege.Policy(model, plan, None), std=0.1)
    zipped, session = CLASSES.get(algo, sb3.PPO).load("model.zip"), onnxruntime.InferenceSession("model.onnx")
    observations, starts, state, zip_state, played = venv.reset(), np.ones(5, bool), None, None, set()
    memory = dict.fromkeys(("hidden", "cell") if algo == "recurrent_ppo" else (), np.zeros((5, 3, 64), np.float32))
    for _ in range(70):
        expected, state = policy.predict(observations, state, starts, deterministic=True)
        from_zip, zip_state = zipped.predict(observations, zip_state, starts, deterministic=True)
        from_onnx, *after = session.run(None, observations | memory)
        np.testing.assert_array_equal([from_zip, from_onnx], [expected] * 2)
        observations, _, starts, _ = venv.step(expected)
        memory = {name: part * ~starts[:, None, None] for name, part in zip(memory, after)}
        played.update(expected.tolist())
    assert len(played) > 20
    assert evaluate(f"model.zip --env doudizhu --trust --episodes 2 --set env.bidding={bidding}") == 0


@pytest.mark.slow
def test_such_a_zip_needs_no_manege():
    policy, observations = exported("dqn", "extras:Spaces-v0", shown="masked", taken="shifted")
    np.savez("observations.npz", **observations)
    program = (
        "import sys; sys.modules['manege'] = None; import numpy as np; from stable_baselines3 import DQN; "
        "np.save('actions', DQN.load('model.zip').predict(dict(np.load('observations.npz')), deterministic=True)[0])"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    np.testing.assert_array_equal(np.load("actions.npy"), policy.predict(observations, deterministic=True)[0])
