"""Each refusal exits 2, says why in one message, and writes nothing."""

import subprocess
import sys
from pathlib import Path

import maps
import pytest
from commands import CUE, DRIVE, GAIL, evaluate, files_under, train

import manege

MAIN = "--algo ppo_gail --env carla"
FILES = {
    "broken.yaml": "algo:\n  gamma: [0.9\nrun: 3",
    "twice.yaml": "algo:\n  gamma: 0.9\n  gamma: 0.8",
    "list.yaml": "- 1",
    "code.yaml": "algo: !!python/object/apply:os.mkdir [made]",
    "deep.yaml": "algo: " + "[" * 5000 + "]" * 5000,
    "bomb.yaml": "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25)),
    "huge.yaml": "#" * 2_000_000,
    "cut.xodr": maps.STRAIGHT[:500],
    "entities.xodr": '<!DOCTYPE x [<!ENTITY a "aaaa">]><OpenDRIVE>&a;</OpenDRIVE>',
    "short.xodr": maps.WIDENING,
    "model.zip": "PK",
    "tagged.yaml": "algo: {gamma: !!int [1]}",
    "japanese.xodr": maps.STRAIGHT.replace("UTF-8", "Shift_JIS"),
}


def assert_refused(command, flags, words, capsys):
    before, folders = files_under("."), set(Path().rglob("*"))
    capsys.readouterr()
    assert command(flags) == 2
    message = capsys.readouterr().err
    assert message.startswith("error: ") and message.count("\n") == 1
    for word in words.split("|"):
        assert word in message
    assert files_under(".") == before and set(Path().rglob("*")) == folders


@pytest.fixture(autouse=True)
def _files(_in_a_scratch_folder):
    for name, text in FILES.items():
        Path(name).write_text(text)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "--algo|--list"),
        ("--algo ppo_gial --env carla", "ppo_gial|Did you mean ppo_gail?"),
        ("--algo ppo --env calra", "calra|Did you mean carla?"),
        ("--algo ppo --env CartPole-v7", "Did you mean CartPole-v"),
        ("--algo ppo --env nowhere:Task-v0", "module nowhere|PYTHONPATH"),
        ("--algo ppo --env CartPole-v1 --set env.colour=red", "colour"),
        ("--algo ppo --env Blackjack-v1", "FlattenObservation"),
        (f"{MAIN} --stpes 5", "--stpes|Did you mean --steps?"),
        (f"{MAIN} --steps 1.5", "whole number"),
        (f"{MAIN} --steps 0", "run.steps|greater than 0"),
        (f"{MAIN} --preset papr", "Did you mean paper?"),
        (f"{MAIN} --set algo.learning_rat=1e-4", "Did you mean algo.learning_rate?"),
        (f"{MAIN} --set gamma=0.9", "Did you mean algo.gamma?"),
        (f"{MAIN} --set eval_env.twon=test", "Did you mean eval_env.town?"),
        (f"{MAIN} --set algo.gamma", "KEY=VALUE"),
        (f"{MAIN} --set algo.gamma=1.5", "algo.gamma is 1.5|less than or equal to 1"),
        (f"{MAIN} --set algo.gamma=.nan", "algo.gamma"),
        (f"{MAIN} --set algo.learning_rate=-1", "algo.learning_rate|greater than 0"),
        (f"{MAIN} --set env.expert_speed=fast", "env.expert_speed|number"),
        (f"{MAIN} --set algo.gail_network.width=3", "gail_network.width|Did you mean head_widths"),
        ("--algo ppo --env CartPole-v1 --server localhost:1", "does not run on servers"),
        (f"{MAIN} --config absent.yaml", "absent.yaml|cannot be opened"),
        (f"{MAIN} --config broken.yaml", "broken.yaml|line 3"),
        (f"{MAIN} --config twice.yaml", "line 3|gamma is given twice"),
        (f"{MAIN} --config list.yaml", "holds no keys"),
        (f"{MAIN} --config code.yaml", "code.yaml is broken"),
        (f"{MAIN} --config deep.yaml", "nested more than 32"),
        (f"{MAIN} --config bomb.yaml", "100,000 values"),
        (f"{MAIN} --config huge.yaml", "1024 KB"),
        (f"{MAIN} --town cut.xodr", "cut.xodr|cut short"),
        (f"{MAIN} --town entities.xodr", "entities.xodr|entity"),
        (f"{MAIN} --town short.xodr", "short.xodr|env.route_length"),
        (f"{MAIN} --town trian", "Did you mean 'train'?"),
        (f"{GAIL} --eval-town cut.xodr", "cut.xodr|cut short"),
        (f"{GAIL} --set demo_env.town=cut.xodr --run-dir new/deep/run", "cut.xodr|cut short"),
        (f"{GAIL} --set eval_env.birdview_size=32", "3x48x48|3x32x32"),
        (f"{GAIL} --set algo.gail_network.convolutions=[[4,60,1]]", "too small"),
        (f"{GAIL} --set algo.policy_kwargs.activation_fn=RelU", "Did you mean ReLU?"),
        (f"{GAIL} --set algo.policy_kwargs.depth=3", "depth"),
        (f"{GAIL} --demos absent", "no demonstrations at|--record"),
        (f"{GAIL} --demos .", "holds no demonstrations"),
        (f"--algo ppo {DRIVE} --demos .", "would not use --demos"),
        ("--algo ppo_gail --env CartPole-v1", "no built-in expert|--demos"),
        (f"{MAIN} --device cuda:7", "cuda:7|--device auto"),
        (f"{MAIN} --run-dir model.zip", "is a file"),
        (f"{CUE} --run-dir model.zip/run", "cannot be written"),
        (f"{MAIN} --set run.steps=yes", "run.steps is True|a number"),
        (f"{MAIN} --config tagged.yaml", "tagged.yaml is broken"),
        (f"{MAIN} --town ~typo/town.xodr", "no such file"),
        (f"{MAIN} --town {'t' * 300}", "no such file"),
        (f"{MAIN} --town cut", "Did you mean 'cut.xodr'?"),
        (f"{MAIN} --town japanese.xodr", "japanese.xodr|UTF-8"),
        (f"{MAIN} --run-dir {'r' * 300}", "cannot be used"),
        ("--resume", "No run was started"),
        ("--resume absent", "no run or checkpoint at absent"),
    ],
)
def test_train_refuses(flags, words, capsys):
    assert_refused(train, flags, words, capsys)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("expert", "--env carla"),
        ("absent", "no run or checkpoint"),
        ("model.zip", "pickles"),
        ("exprt", "Did you mean expert?"),
        ("expert --env carla --device cuda:7", "cuda:7"),
        ("expert --env carla --record model.zip/demos", "cannot be written"),
        ("expert random --env carla --json out.png", "Two outputs"),
        ("expert --env CartPole-v1", "no built-in expert"),
        ("expert --env carla --episodes 0", "at least 1"),
        ("expert --env carla --set algo.gamma=1", "only env.* keys"),
        ("expert --env carla --set env.twon=test", "Did you mean env.town?"),
        ("expert --env carla --town cut.xodr --json out.json", "cut short"),
        ("expert --env carla --town test-0 --video drive.txt", ".mp4"),
        ("expert --env carla --town test-0 --record .", "not empty"),
        ("expert --env carla --json model.zip/out.json", "cannot be written"),
        ("expert random --env carla --video drive.mp4", "one policy"),
    ],
)
def test_evaluate_refuses(flags, words, capsys):
    assert_refused(evaluate, flags, words, capsys)


def test_mismatched_demonstrations_and_policies_are_refused_with_both_shapes(capsys):
    assert evaluate("expert --env carla --town train-0 --episodes 1 --record small --set env.birdview_size=32") == 0
    assert_refused(train, f"{GAIL} --demos small", "3x32x32|3x48x48|Record them again", capsys)
    assert evaluate("random --env Pendulum-v1 --episodes 1 --record wide") == 0
    Path("narrow.yaml").write_text("algo.env_wrapper: {RescaleAction: {min_action: -0.1, max_action: 0.1}}")
    assert_refused(train, "--algo bc --env Pendulum-v1 --demos wide --config narrow.yaml", "from [-2.] to [2.]", capsys)
    assert train(f"{CUE} -n 32 --run-dir run") == 0
    assert_refused(evaluate, "run --env Pendulum-v1", "float 4|float 3", capsys)


def test_a_folder_that_holds_a_run_is_refused(capsys):
    assert train(f"{CUE} -n 32 --run-dir run") == 0
    assert_refused(train, f"{CUE} --run-dir run", "already holds a run|--resume run", capsys)


def test_bad_input_that_is_found_late_leaves_the_last_run_the_last():
    assert train(f"{CUE} -n 32 --run-dir run") == 0
    assert train(f"{GAIL} --set demo_env.town=cut.xodr") == 2
    assert Path("runs/last").resolve() == Path("run").resolve()


@pytest.mark.parametrize(
    "flags", ["--help", "--list", "--algo ppo_gial --env carla", f"{MAIN} --set algo.gama=1", f"{MAIN} --print-config"]
)
def test_quick_answers_import_nothing_heavy(flags, root):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", root / "train.py", *flags.split()], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in imported and not imported & {"torch", "numba", "wandb", "matplotlib"}


def test_an_unknown_render_mode_is_bad_input_in_a_batch_simulator_too():
    with pytest.raises(manege.InputError, match="no render mode 'human'"):
        manege.make_env("drone", render_mode="human")
