"""A user's own tasks, algorithms, methods and callbacks, and the examples of each."""

import ast
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch as th
from commands import CUE, ROOT, evaluate, final_state, learned, place, read_json, train
from own_parts import Anneal, Mode, Nudge
from stable_baselines3.common.callbacks import CallbackList, EvalCallback, EveryNTimesteps, StopTrainingOnMaxEpisodes

import manege
from manege.training.config.resolve import resolve

pytestmark = pytest.mark.usefixtures("no_curves")
KEEP = "run.keep_checkpoints=99 run.eval_episodes=4 run.threads=1"
SMALL = {"run.n_envs": 2, "algo.n_steps": 16, "algo.batch_size": 16, "algo.n_epochs": 1, "run.eval_every": 0}


@pytest.fixture
def examples(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")


def assert_resumes_exactly(flags, steps):
    assert (
        train(f"{flags} {KEEP} run.eval_every={steps} run.checkpoint_every={steps // 2} -n {steps} --run-dir run") == 0
    )
    assert train("--run-dir copy --resume", sorted(Path("run").glob("checkpoints/step-*"))[1]) == 0
    np.testing.assert_equal(final_state("copy"), final_state("run"))
    assert learned("copy") == learned("run")


@pytest.mark.parametrize("name", ["my_task", "my_task_spec", "my_algorithm", "my_method"])
def test_an_example_imports_only_public_names(name):
    source = (ROOT / "examples" / f"{name}.py").read_text()
    nodes = list(ast.walk(ast.parse(source)))
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "manege"}
    assert used and used <= set(manege.__all__) and "from manege" not in source and "import manege." not in source


def test_the_example_task_learns_resumes_and_keeps_its_splits_apart(examples, capsys):
    assert_resumes_exactly("--algo ppo --env my_task_spec:REACH --n-envs 4 --set algo.n_steps=32 env.speed=0.3", 1536)
    assert evaluate("run random --episodes 40 --json out.json") == 0
    ours, random = read_json("out.json")
    assert ours["env_settings"] == {"goals": "test", "speed": 0.3}
    assert ours["summary"]["success"]["ci95"][0] > random["summary"]["success"]["ci95"][1]
    last = learned("run")[-1]
    ranked = [last[f"eval/{key}"] for key in ("success", "closeness", "return")]
    assert read_json(place(1536) / "manifest.json")["score"] == pytest.approx(ranked, rel=1e-5)
    assert "Closeness to the goal at the end" in manege.load_policy("run").plan.plots
    assert train("--algo ppo --env my_task_spec:REACH --set env.sped=1") == 2
    assert "Did you mean env.speed?" in capsys.readouterr().err


@pytest.mark.slow
def test_the_example_task_runs_in_workers_and_gives_demonstrations(examples):
    flags = "--algo a2c --env my_task_spec:REACH --n-envs 2 --workers 2 -n 40 --set algo.gail=true"
    assert train(f"{flags} {KEEP} run.eval_every=40 --run-dir run") == 0
    assert all(episode["success"] for episode in manege.Demonstrations("run/demos").episodes)


@pytest.mark.parametrize("method", ["", "algo.gail=true"])
def test_the_example_algorithm_resumes_exactly_alone_and_with_a_method(examples, method):
    assert_resumes_exactly(f"--algo my_algorithm:SHRINK_PPO --env toys:Cue-v0 --set algo.n_steps=64 {method}", 256)
    assert final_state("run")["training"]["parts"]["model"] == {"updates": 4}
    assert evaluate("run --episodes 2 --export policy.zip") == 0


@pytest.mark.parametrize("algorithm", ["a2c", "dqn"])
@pytest.mark.slow
def test_the_example_method_resumes_exactly_and_changes_what_is_learned(examples, algorithm):
    flags = f"--algo {algorithm} --env FrozenLake-v1 --set algo.methods=my_method:CountBonus algo.bonus_weight=0.5"
    assert_resumes_exactly(flags, 240)
    assert learned("run")[-1]["bonus/states_seen"] > 3 and learned("run")[-1]["rollout/ep_rew_mean"] < 0.2
    assert train(f"{flags} algo.count_bonus=false {KEEP} run.eval_every=0 -n 240 --run-dir off") == 0
    with pytest.raises(AssertionError):
        np.testing.assert_equal(final_state("off")["policy"], final_state("run")["policy"])


def test_a_methods_keywords_reach_the_model_in_training_and_on_loading():
    assert train(f"{CUE} algo.methods=own_parts:Frozen run.keep_checkpoints=99 -n 64 --run-dir run") == 0
    first, last = (manege.load_policy(place(step)).model.policy for step in (0, 64))
    assert last.net_arch == [3] and np.array_equal(first.parameters_to_vector(), last.parameters_to_vector())


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("algo.methods=own_parts:Stacks", "changes the spaces"),
        ("algo.methods=own_parts:Misspelt", "Did you mean replay_buffer?"),
        ("algo.methods=own_parts:OffPolicyOnly", "replay_buffer, which ppo lacks"),
        ("algo.methods=own_parts:Clashes", "have the key algo.gamma"),
        ("algo.methods=[own_parts:Frozen,own_parts:Frozen]", "List own_parts:Frozen once"),
        ("algo.methods=own_parts:Nudge", "no subclass of Method"),
        ("algo.methods=my_method:CountBonus", "counts Discrete observations"),
        ("algo.callback=own_parts:Frozen", "no subclass of BaseCallback"),
        ("algo.callback=StopTrainingOnMaxEpisodes", "cannot be made"),
    ],
)
def test_a_bad_part_is_refused_before_anything_is_written(examples, keys, words, capsys):
    assert train(f"{CUE} {keys} --run-dir run") == 2
    assert words in capsys.readouterr().err and not Path("run").exists()


def test_a_tasks_files_travel_with_its_run_and_its_machine_keys_may_change(capsys):
    Path("wages.txt").write_text("3")
    flags = CUE.replace("toys:Cue-v0", "own_parts:FROM_FILE")
    assert train(f"{flags} env.wages=wages.txt -n 32 --run-dir run") == 0
    Path("wages.txt").unlink()
    shutil.move("run", "moved")
    assert train("--resume moved -n 64 --set env.port=2") == 0
    returns = [episode["return"] for episode in manege.run_evaluation("moved", episodes=8)["episodes"]]
    assert any(returns) and not any(each % 3 for each in returns)
    assert train("--init-from moved -n 32 --run-dir next") == 0
    assert train("--resume moved -n 96 --set env.wages=other.txt") == 2 and "cannot change" in capsys.readouterr().err


def test_a_named_callback_takes_keywords_and_resumes_exactly():
    Path("mine.yaml").write_text("algo: {callback: [{own_parts.Nudge: {size: 0.5}}, own_parts:Nudge]}")
    assert_resumes_exactly(f"--config mine.yaml {CUE}", 128)
    assert learned("run")[-1]["nudge/rollouts"] == 4
    assert set(final_state("run")["training"]["callbacks"]) == {"Nudge", "Nudge 2"}


def test_callbacks_given_in_python_keep_their_state_even_through_a_resume_without_them(caplog):
    th.manual_seed(0)
    run = manege.run_training("ppo", "toys:Cue-v0", changes=SMALL | {"run.steps": 64}, callbacks=[Nudge()])
    manege.run_training(resume=run, changes={"run.steps": 96})
    assert "callbacks Nudge" in caplog.text
    manege.run_training(resume=run, changes={"run.steps": 128}, callbacks=CallbackList([again := Nudge()]))
    assert (again.rollouts, again.n_calls) == (3, 48)
    with pytest.raises(manege.InputError, match="no SB3 callback"):
        manege.run_training("ppo", "toys:Cue-v0", callbacks=[Nudge])


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_a_callback_that_stops_training_leaves_a_run_that_resumes_exactly(algorithm):
    changes = (SMALL if algorithm == "ppo" else {"run.eval_every": 0, "algo.learning_starts": 8}) | {"run.steps": 160}
    options = {"changes": changes, "callbacks": StopTrainingOnMaxEpisodes(5)}
    stopped = manege.run_training(algorithm, "toys:Cue-v0", run_dir="stopped", **options)
    assert read_json(stopped / "status.json")["step"] == {"ppo": 96, "dqn": 40}[algorithm]
    manege.run_training(resume=stopped)
    manege.run_training(algorithm, "toys:Cue-v0", changes=changes, run_dir="alone")
    np.testing.assert_equal(final_state("stopped")["policy"], final_state("alone")["policy"])


def test_what_a_callback_dumps_joins_the_steps_one_row():
    changes = SMALL | {"run.steps": 64, "algo.normalize": False}
    evaluation = EvalCallback(manege.make_vec_env("toys:Cue-v0"), eval_freq=16, n_eval_episodes=1, verbose=0)
    run = manege.run_training("ppo", "toys:Cue-v0", changes=changes, callbacks=[evaluation])
    assert [(row["global_step"], "eval/mean_reward" in row) for row in learned(run)] == [(32, True), (64, True)]


def test_someone_elses_callback_needs_trust_to_resume_and_their_method_to_load(stranger, capsys):
    flags = CUE.replace("toys:Cue-v0", "CartPole-v1")
    assert train(f"{flags} algo.callback=own_parts:Nudge -n 32 --run-dir called") == 0
    assert train(f"{flags} algo.methods=own_parts:Frozen -n 32 --run-dir frozen") == 0
    stranger()
    assert evaluate("called --episodes 1") == 0
    for command in ("--resume called -n 64", "--init-from called -n 32", "--resume frozen -n 64"):
        assert train(command) == 2 and "own_parts" in capsys.readouterr().err
    assert evaluate("frozen --episodes 1") == 2 and "own_parts:Frozen" in capsys.readouterr().err
    assert train("--resume called -n 64 --run-dir without --set algo.callback=[]") == 0
    assert train("--resume called -n 64 --trust") == 0


def test_the_callback_of_a_zoo_entry_is_used():
    entry = "policy: MlpPolicy, n_timesteps: 64, n_steps: 32, batch_size: 32, callback: [{own_parts.Nudge: {size: 1}}]"
    Path("zoo.yml").write_text(f"Cue-v0: {{{entry}}}")
    assert train("--algo ppo --env toys:Cue-v0 --config zoo.yml --run-dir run") == 0
    assert learned("run")[-1]["nudge/rollouts"] == 2


@pytest.mark.parametrize("key", ["callback=own_parts:Anneal", "methods=own_parts:Anneals"])
def test_a_callback_that_acts_at_the_start_of_a_rollout_resumes_exactly(key):
    assert_resumes_exactly(f"{CUE} algo.{key}", 128)
    assert learned("copy")[-1]["anneal/weight"] == 0.5**4


def test_nested_callbacks_and_sb3s_own_go_on_where_they_were():
    def callbacks():
        return [EveryNTimesteps(24, Nudge()), StopTrainingOnMaxEpisodes(5), Anneal()]

    run = manege.run_training("ppo", "toys:Cue-v0", changes=SMALL | {"run.steps": 64}, callbacks=callbacks())
    every, episodes, anneal = again = callbacks()
    manege.run_training(resume=run, changes={"run.steps": 640}, callbacks=again)
    assert (every.callback.n_calls, episodes.n_episodes, anneal.began_at) == (4, 12, 64)


def test_a_subclass_of_a_method_has_its_own_name_which_may_be_one_of_its_keys():
    plan = resolve("ppo", "CartPole-v1", changes={"algo.methods": "own_parts:AnnealsMore"})
    assert plan.algo.anneals_more == 0.5 and [method.name for method in plan.methods] == ["anneals_more"]
    assert (
        resolve("ppo", "CartPole-v1", changes={"algo": plan.settings.algo | {"anneals_more": 2}}).algo.anneals_more == 2
    )


def test_a_task_spec_may_be_a_subclass_with_class_attributes_and_a_required_key():
    assert train(CUE.replace("toys:Cue-v0", "own_parts:SUBCLASSED"), "env.paid=2", "-n", 32, "--run-dir", "run") == 0
    assert manege.run_evaluation("run", episodes=1)["env_settings"] == {"paid": 2, "split": "test"}
    expert = manege.run_evaluation("expert", "own_parts:SUBCLASSED", changes={"env.paid": 3}, episodes=1)
    assert expert["summary"]["return"]["mean"] == 24
    assert train("--init-from run -n 32") == 0


def test_an_algorithm_gets_its_keys_in_their_types_and_loads_and_exports():
    assert train("--algo own_parts:TYPED --env toys:Cue-v0 -n 16 --set algo.noise_std=0.5 run.eval_every=0") == 0
    assert manege.load_policy("runs/last").model.given == (Mode.SOFT, 0.5)
    assert evaluate("runs/last --episodes 1 --export policy.zip") == 0


def test_an_algorithm_spec_takes_its_methods_defaults_and_the_hooks_of_what_it_extends():
    ours, usual = (
        resolve("own_parts:IMITATING", "CartPole-v1"),
        resolve("a2c", "CartPole-v1", changes={"algo.gail": True}),
    )
    assert ours.settings.algo == usual.settings.algo and ours.ranks_by_likeness
    assert train(CUE.replace("ppo", "own_parts:MASKED").replace("toys:Cue-v0", "CartPole-v1"), "-n", 32) == 0


@pytest.mark.parametrize(
    ("algorithm", "task", "words"),
    [
        ("ppo", "own_parts:DOUBLING", "only check the value"),
        ("ppo", "own_parts:BAD_TEST", "gama"),
        ("own_parts:UNKNOWN_METHOD", "CartPole-v1", "'gial', which is not built in"),
        ("ppo", manege.TaskSpec(), "by name"),
    ],
)
def test_a_bad_spec_is_refused(algorithm, task, words):
    with pytest.raises(manege.InputError, match=words):
        manege.run_training(algorithm, task)
