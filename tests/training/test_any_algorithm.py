"""Every algorithm of SB3 and sb3-contrib trains, resumes exactly, loads and leaves."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch as th
from commands import CUE, evaluate, final_state, read_json, train
from PIL import Image
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack

import manege
from manege.training.build.models import build_model
from manege.training.config.resolve import resolve
from manege.training.registry import find_algorithm, model_class

ON = "algo.n_steps=16 algo.batch_size=16"
OFF = "algo.learning_starts=20 algo.batch_size=8 algo.buffer_size=100 algo.policy_kwargs.net_arch=[8]"
BOX = "env.continuous=true"
HER = "env.shown=goal algo.replay_buffer_class=HerReplayBuffer algo.train_freq=4"
LSTM = "algo.n_epochs=1 algo.policy_kwargs.lstm_hidden_size=8 algo.policy_kwargs.n_lstm_layers=2"
OFTEN = "run.checkpoint_every=26 run.keep_checkpoints=99 run.eval_every=192 run.threads=1"
CASES = {
    "ppo": f"{ON} {BOX} algo.frame_stack=3 algo.learning_rate=lin_1e-2 algo.clip_range=lin_0.2",
    "ppo+sde": f"{ON} {BOX} algo.use_sde=true algo.n_epochs=2",
    "ppo+dict": f"{ON} env.shown=dict algo.frame_stack=2 algo.n_epochs=1",
    "bc": f"algo.batch_size=1 {BOX} env.shown=image",
    "a2c": "algo.normalize=true algo.learning_rate=1e-2",
    "ba3c": f"{ON} algo.normalize=true algo.learning_rate_from=[[100,1e-2]]",
    "ba3c+heads": f"{ON} {BOX} algo.heads=2",
    "trpo": f"{ON} {BOX}",
    "maskable_ppo": f"{ON} algo.n_epochs=1",
    "recurrent_ppo": f"{ON} {BOX} {LSTM} algo.normalize=true",
    "ars": f"{BOX} algo.n_delta=2 algo.normalize=true",
    "dqn": f"{OFF} algo.target_update_interval=14 algo.exploration_fraction=0.9 algo.n_steps=3",
    "qrdqn": f"{OFF} algo.train_freq=[4,step]",
    "ddpg": f"{OFF} {BOX} algo.noise_type=ornstein-uhlenbeck algo.normalize=true",
    "ddpg_curriculum": f"{OFF} {BOX} algo.policy_kwargs.net_arch=[8,8] algo.train_freq=4",
    "td3": f"{OFF} {BOX} algo.noise_type=normal algo.noise_std=0.3",
    "sac": f"{OFF} {BOX} algo.use_sde=true algo.train_freq=4",
    "sac+her": f"{OFF} {BOX} {HER}",
    "td3+infos": f"{OFF} {BOX} {HER} algo.replay_buffer_kwargs.copy_info_dict=true algo.env_wrapper=extras:Bonus",
    "sac+prioritised": f"{OFF} {BOX} algo.replay_buffer_class=extras:PrioritisedBuffer algo.train_freq=4",
    "dqn+lean": f"{OFF} algo.optimize_memory_usage=true algo.replay_buffer_kwargs.handle_timeout_termination=false",
    "tqc": f"{OFF} {BOX} algo.train_freq=4",
    "crossq": f"{OFF} {BOX} algo.train_freq=4",
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")

    def run_of(case):
        flags = f"--algo {case.partition('+')[0]} --env toys:Cue-v0 --n-envs 2 -n 192 --set {CASES[case]}"
        if not (runs / case).exists():
            assert (
                train(
                    f"{flags} {OFTEN} --run-dir",
                    runs / case,
                )
                == 0
            )
        return runs / case

    return run_of


def test_no_algorithm_of_either_library_is_missing():
    offered = {
        value
        for library in (sb3, sb3_contrib)
        for value in vars(library).values()
        if isinstance(value, type) and issubclass(value, BaseAlgorithm)
    }
    tested = [model_class(find_algorithm(case.partition("+")[0])) for case in CASES]
    assert len(offered) == 13 and all(any(issubclass(ours, theirs) for ours in tested) for theirs in offered)


@pytest.mark.parametrize("case", CASES)
def test_it_resumes_exactly_and_evaluates(case, trained):
    run = trained(case)
    middle = sorted(run.glob("checkpoints/step-*"))[2]
    assert train("--run-dir copy --resume", middle) == 0
    np.testing.assert_equal(final_state("copy"), final_state(run))
    first, last = (manege.load_policy(path).model.policy.parameters_to_vector() for path in (middle, run))
    assert not np.array_equal(first, last)
    assert evaluate("copy --episodes 3 --json out.json") == 0
    assert [episode["length"] for episode in read_json("out.json")["episodes"]] == [8, 8, 8]


def episodes_of(policy):
    """What the policy does over two episodes, with the stacked observations that an exported one takes."""
    raw, stacked = (manege.make_vec_env("toys:Cue-v0", n_envs=3, seed=1, **policy.settings.env) for _ in range(2))
    stacked = VecFrameStack(stacked, policy.n_frames) if policy.n_frames > 1 else stacked
    observations, state, starts = (raw.reset(), stacked.reset()), None, np.ones(3, bool)
    for _ in range(16):
        masks = {"action_masks": np.stack(raw.env_method("action_masks"))} if policy.takes_masks else {}
        actions, state = policy.predict(observations[0], state, starts, deterministic=True, **masks)
        yield observations[1], starts, masks, actions
        (following, _, starts, _), (stacks, *_) = raw.step(actions), stacked.step(actions)
        observations = following, stacks


@pytest.mark.parametrize("case", CASES)
def test_the_exported_zip_gives_the_same_actions_in_sb3(case, trained):
    policy = manege.load_policy(trained(case))
    manege.export_policy(policy, "model.zip")
    algorithm = next(
        kind
        for kind in (*type(policy.model).__mro__, sb3.PPO)
        if kind in vars(sb3).values() or kind in vars(sb3_contrib).values()
    )
    model, state = algorithm.load("model.zip"), None
    for observations, starts, masks, expected in episodes_of(policy):
        actions, state = model.predict(observations, state, starts, deterministic=True, **masks)
        np.testing.assert_allclose(actions, expected, atol=1e-6)


@pytest.mark.parametrize(
    "case", [case for case in CASES if not case.startswith(("trpo", "td3", "tqc", "a2c", "dqn+", "sac+p"))]
)  # alike in acting
@pytest.mark.slow
def test_the_exported_onnx_gives_the_same_actions(case, trained):
    onnxruntime = pytest.importorskip("onnxruntime")
    policy = manege.load_policy(trained(case))
    manege.export_policy(policy, "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    states = dict.fromkeys(("hidden", "cell") if case == "recurrent_ppo" else (), np.zeros((3, 2, 8), np.float32))
    for observations, starts, masks, expected in episodes_of(policy):
        states = {name: state * ~starts[:, None, None] for name, state in states.items()}
        inputs = dict(observations) if isinstance(observations, dict) else {"observation": observations}
        actions, *following = session.run(None, inputs | masks | states)
        states = dict(zip(states, following))
        np.testing.assert_allclose(actions, expected, atol=1e-4)


@pytest.mark.slow
def test_the_driving_policy_leaves_for_a_program_without_manege(root):
    onnxruntime = pytest.importorskip("onnxruntime")
    run = root / "pretrained" / "ppo_gail-carla"
    for name in ("model.zip", "model.onnx"):
        assert evaluate(f"--episodes 1 --town test-0 --set env.time_limit=1 --export {name}", run) == 0
    observations = manege.make_vec_env("carla", n_envs=5, seed=0, town="test-0").reset()
    expected = manege.load_policy(run).predict(observations, deterministic=True)[0]
    np.testing.assert_allclose(
        onnxruntime.InferenceSession("model.onnx").run(None, observations)[0], expected, atol=1e-4
    )

    np.savez("observations.npz", **observations)
    program = (
        "import sys; sys.modules['manege'] = None; import numpy as np; from stable_baselines3 import PPO; "
        "np.save('actions', PPO.load('model.zip').predict(dict(np.load('observations.npz')), deterministic=True)[0])"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    np.testing.assert_allclose(np.load("actions.npy"), expected, atol=1e-6)


def test_a_loaded_policy_stacks_and_normalises_as_its_training_did():
    assert (
        train(f"{CUE} algo.frame_stack=2 algo.gamma=0 algo.n_epochs=8 algo.learning_rate=5e-3 -n 640 --run-dir run")
        == 0
    )
    policy = manege.load_policy("run")
    assert evaluate_policy(policy, manege.make_vec_env("toys:Cue-v0", n_envs=3, seed=0), 12)[0] > 7
    env, state = policy.make_env(), None
    observation, _ = env.reset(seed=0)
    for _ in range(8):
        action, state = policy.predict(observation, state, deterministic=True)
        assert action == env.unwrapped.cue
        observation = env.step(action)[0]


def test_a_class_that_its_module_imports_at_first_use_can_be_named():
    assert train(f"{CUE} --algo manege:PPO -n 32 --run-dir run") == 0
    assert type(manege.load_policy("run").model) is manege.PPO


def test_a_copy_on_the_cpu_has_no_room_for_replay():
    assert train(f"--algo dqn --env toys:Cue-v0 -n 4 --set {OFF} run.eval_every=0 --run-dir run") == 0
    policy = manege.load_policy("run")
    policy.model.device = th.device("meta")  # stands in for a GPU
    copy = policy.on_cpu()
    assert copy is not policy and copy.model.buffer_size == 2 and copy.settings.algo["buffer_size"] == 100


def test_only_a_number_of_the_algorithms_own_becomes_a_schedule(monkeypatch):
    Path("named.py").write_text(
        "from stable_baselines3 import A2C\n"
        "class Named(A2C):\n"
        "    def __init__(self, *args, head: str = '', tail=None, bonus=0.0, **kwargs):\n"
        "        self.given = head, tail, kwargs.pop('policy_kwargs'), bonus\n"
        "        super().__init__(*args, **kwargs)\n"
    )
    keys = {"head": "lin_2", "tail": "lin_relu", "policy_kwargs": {"layer": "lin_1"}, "bonus": "lin_4"}
    monkeypatch.syspath_prepend(Path.cwd())
    settings = resolve("named:Named", "toys:Cue-v0", changes={"algo": keys})
    *texts, bonus = build_model(settings, manege.make_vec_env("toys:Cue-v0"), th.device("cpu"), 0).given
    assert texts == ["lin_2", "lin_relu", {"layer": "lin_1"}] and bonus(0.5) == 2


ZOO_FILE = """
atari: &atari
  policy: 'CnnPolicy'
  n_timesteps: !!float 1e7
Cue-v0:
  <<: *atari
  n_timesteps: !!float 64
  n_envs: 2
  policy: 'MlpPolicy'
  n_steps: 16
  batch_size: 16
  learning_rate: lin_3e-4
  normalize: "{'norm_obs': True, 'norm_reward': False}"
  frame_stack: 2
  env_kwargs: {continuous: True}
  env_wrapper:
    - gymnasium.wrappers.TimeLimit: {max_episode_steps: 5}
  policy_kwargs: "dict(log_std_init=-2, ortho_init=False,
                       activation_fn=nn.ReLU, optimizer_class=th.optim.AdamW, net_arch=dict(pi=[8], vf=[4]))"
"""


def test_an_rl_zoo_file_reads_as_it_is():
    Path("ppo.yml").write_text(ZOO_FILE)
    assert train("--algo ppo --env toys:Cue-v0 --config ppo.yml --run-dir run") == 0
    model = manege.load_policy("run").model
    assert (model.lr_schedule(0.5), model.lr_schedule(-0.1)) == pytest.approx((1.5e-4, 0))
    assert str(model.policy.mlp_extractor.policy_net[1]) == "ReLU()" and model.policy.mlp_extractor.value_net[
        0
    ].weight.shape == (4, 8)
    assert type(model.policy.optimizer).__name__ == "AdamW" and not model.get_vec_normalize_env().norm_reward
    assert (model.gamma, model.distribution) == (0.99, "gaussian")
    assert manege.run_evaluation("run", episodes=1)["episodes"][0]["length"] == 5


@pytest.mark.parametrize(
    "text", ["__import__('os').mkdir('made')", "dict(net_arch=[open('made', 'w')])", "dict(**x)", "dict(a=1"]
)
def test_policy_kwargs_are_never_evaluated(text):
    with pytest.raises(manege.InputError, match="not made of plain values"):
        resolve("ppo", "CartPole-v1", changes={"algo.policy_kwargs": text})
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--algo dqn --env Pendulum-v1", "Discrete"),
        ("--algo sac --env CartPole-v1", "Box"),
        ("--algo sac --env Pendulum-v1 --set algo.tua=0.1", "Did you mean algo.tau?"),
        ("--algo sac --env Pendulum-v1 --set algo.tau=2", "algo.tau is 2"),
        ("--algo toys:Cue --env Pendulum-v1", "no subclass of BaseAlgorithm"),
        ("--algo mine.py:Mine --env Pendulum-v1", "not the name of a module"),
        ("--algo ppo --env Pendulum-v1 --set algo.env_wrapper=os.system", "no subclass of Wrapper"),
        ("--algo ppo --env Pendulum-v1 --set algo.env_wrapper=NormalizeObservation", "Use algo.normalize"),
        ("--algo airl --env toys:Cue-v0", 'pip install ".[imitation]"'),
    ],
)
def test_what_does_not_suit_is_refused_with_the_reason(flags, words, capsys):
    assert train(flags) == 2 and words in capsys.readouterr().err
    assert not Path("runs").exists()


def test_several_policies_get_one_table_and_one_plot_of_the_same_episodes(root, capsys):
    assert (
        evaluate(
            "--episodes 4 --set env.time_limit=20 --json all.json expert random", root / "pretrained" / "ppo_gail-carla"
        )
        == 0
    )
    scores, differences = capsys.readouterr().out.split("Differences from")
    assert scores.count("success") == differences.count("success") == 1 and Image.open("all.png").width > 800
    results = read_json("all.json")
    assert (
        len(results) == 3 and len({tuple(episode["town"] for episode in result["episodes"]) for result in results}) == 1
    )
