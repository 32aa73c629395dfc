"""Resuming with other `algo.*` keys."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import CUE, files_under, final_state, learned, place, read_json, train
from matrix import ALGORITHMS, METHODS, SIZES, flags_for
from two_ranks import Ranks, errors

import manege
from manege.agents.common.settings import ActionNoise, AlgorithmSettings
from manege.training.config.algo import algorithm_settings_class
from manege.training.config.course import tunable_keys
from manege.training.config.resolve import resolve, resumed
from manege.training.registry import find_algorithm
from manege.training.runs.changes import change_bands

pytestmark = pytest.mark.usefixtures("no_curves")

RUN = f"{CUE} algo.learning_rate=1e-3 run.log_every=32 run.checkpoint_every=32 run.eval_every=0 run.keep_checkpoints=99"
# The keys of the built-in algorithms that shape a network, an optimiser or a buffer, or act only on a new network.
FIXED = {
    *AlgorithmSettings.model_fields,
    *("n_steps", "buffer_size", "optimize_memory_usage", "use_sde", "use_rms_prop", "zero_policy"),
    *(f"{kind}_buffer_{part}" for kind in ("replay", "rollout") for part in ("class", "kwargs")),
    *("distribution", "initial_mean", "initial_std", "learn_std", "side_key", "problem_class", "forecaster_optimizer"),
    *("mask_key", "search_share", "heads"),
}
# Values for the keys that are not simply halved, or counted up by one.
NEW_VALUES = {
    **{"learning_rate": "lin_7e-3", "clip_range_vf": 0.3, "target_kl": 0.5, "ent_coef": 0.05, "target_entropy": -0.5},
    **{"noise_type": "ornstein-uhlenbeck", "n_top": 1, "batch_size": 4, "bc_spread": 0.5, "bc_batch_size": 4},
    **{"learning_rate_from": [[64, 1e-4]], "ent_coef_from": [[64, 0.0]], "gail_loss": "wasserstein"},
    **{"league.sampling": "win_rate", "focus.memory": 2, "curriculum.test_every": 3, "gan.until": 64},
    **{"normalize.gamma": 0.5, "normalize.clip_reward": 0.5, "policy_kwargs.optimizer_kwargs.eps": 1e-2},
    **{"policy_kwargs.optimizer_kwargs.weight_decay": 0.1},
    **{"sub_sampling_factor": 2, "gradient_steps": 2, "chunk_length": 4},
}
# These start another phase of training, or need more than the tiny task has.
KEPT = {"sampler", "forecast", "forecaster_steps", "bc_weight", "explore_coef", "task_reward_weight", "constant_reward"}
KEPT |= {"curriculum.stop"}


def new_values(plan):
    changes = {}
    for key in tunable_keys(plan) - KEPT:
        group, _, name = key.partition(".")
        if group not in plan.settings.algo or (name and plan.settings.algo[group] is None):
            continue
        old = plan.settings.algo[group].get(name) if name else plan.settings.algo[group]
        if key in NEW_VALUES:
            changes[key] = NEW_VALUES[key]
        elif old is not None:
            changes[key] = not old if isinstance(old, bool) else old + 1 if isinstance(old, int) else old / 2 or 0.01
    if plan.algorithm.name in ("ars", "mpc"):  # their policies take no such keywords
        changes = {key: value for key, value in changes.items() if "optimizer_kwargs" not in key}
    return {f"algo.{key}": value for key, value in changes.items()}


def rates(run="run"):
    return {row["global_step"]: row["train/learning_rate"] for row in learned(run)}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_key_of_an_algorithm_is_known_to_be_tunable_or_fixed(algorithm):
    problem = {"algo.problem_class": "matrix:EchoProblem"} if algorithm == "mpc" else {}
    keys = {*algorithm_settings_class(find_algorithm(algorithm)).model_fields, *ActionNoise.model_fields}
    assert keys - tunable_keys(resolve(algorithm, "matrix:SeatedEcho-v0", changes=problem)) == keys & FIXED


CASES = [("ppo", ["gail"]), ("sac", [])]
SLOW_CASES = [(name, []) for name in ALGORITHMS if name not in ("ppo", "sac", "bc")]
SLOW_CASES += [("bc", ["dagger"]), ("td3", ["gail"]), ("ppo", ["league"]), ("ppo", ["focus"]), ("ppo", ["gan"])]
SLOW_CASES += [("ppo", ["curriculum"])]


@pytest.mark.parametrize(
    ("algorithm", "methods"),
    [*CASES, *(pytest.param(*case, marks=pytest.mark.slow) for case in SLOW_CASES)],
    ids=lambda value: "+".join(value) if isinstance(value, list) else value,
)
def test_all_keys_changed_at_the_first_checkpoint_give_the_run_that_started_with_them(algorithm, methods):
    """That checkpoint holds the old values wherever any later one does, as in the optimisers and the buffers."""
    flags, switches = flags_for(algorithm, methods)
    problem = {"algo.problem_class": "matrix:EchoProblem"} if algorithm == "mpc" else {}
    keys = resolve(algorithm, "matrix:SeatedEcho-v0", changes=problem | {f"algo.{name}": True for name in methods})
    keys = keys.settings.algo
    sizes = {key: value for key, value in SIZES.items() if key in keys}
    sizes |= {} if algorithm == "mpc" else {"policy_kwargs.net_arch": [8, 8]}
    sizes |= {"ent_coef": 0.2} if keys.get("ent_coef") == "auto" else {}
    sizes |= {"gan.pretraining_epochs": 0} if "gan" in methods else {}
    sizes |= {"normalize": True} if algorithm in ("sac", "a2c") else {}
    words = [*switches, *(f"algo.{key}={value}" for key, value in sizes.items()), "run.eval_every=0"]
    assert train(flags, *words, "--run-dir", "old") == 0

    changes = new_values(manege.load_policy("old").plan)
    assert all(any(key.removeprefix("algo.") in METHODS[name].tunable_keys for key in changes) for name in methods)
    assignments = [f"{key}={value}" for key, value in changes.items()]
    assert train(flags, *words, *assignments, "--run-dir", "new") == 0
    assert train(f"--resume {place(0, 'old')} --run-dir changed --set", *assignments) == 0
    np.testing.assert_equal(final_state("changed"), final_state("new"))
    assert learned("changed") == learned("new")
    assert {each["key"] for each in read_json("changed/changes.json")} == changes.keys()


def test_a_change_is_recorded_and_kept_and_the_curves_go_on(caplog):
    assert train(f"{RUN} -n 64 --run-dir run") == 0 and not Path("run/changes.json").exists()
    before = Path("run/metrics.jsonl").read_text()
    assert train("--resume run -n 128 --set algo.learning_rate=1e-4 algo.batch_size=8") == 0
    assert "At step 64 the run changes algo.learning_rate from 0.001 to 0.0001; algo.batch_size" in caplog.text
    assert train("--resume run -n 160") == 0
    assert train("--resume run -n 200 --set algo.learning_rate=lin_1e-2") == 0
    assert Path("run/metrics.jsonl").read_text().startswith(before)
    assert rates() == {32: 1e-3, 64: 1e-3, 96: 1e-4, 128: 1e-4, 160: 1e-4, 192: 2e-3, 224: 4e-4}
    changes = read_json("run/changes.json")
    assert [tuple(each.values()) for each in changes] == [
        (64, "algo.learning_rate", 1e-3, 1e-4),
        (64, "algo.batch_size", 16, 8),
        (160, "algo.learning_rate", 1e-4, "lin_1e-2"),
    ]
    assert change_bands(changes, 224) == {
        "from step 64: learning_rate=0.0001, batch_size=8": (64, 160),
        "from step 160: learning_rate=lin_1e-2": (160, 224),
    }

    # A copy from an earlier checkpoint goes on as the run did from there, without the changes that came later.
    assert train(f"--resume {place(96)} --run-dir copy -n 128") == 0
    assert read_json("copy/changes.json") == changes[:2] and learned("copy") == learned("run")[:4]


def test_a_change_outlasts_a_kill_before_the_next_checkpoint_and_can_be_undone():
    assert train(f"{RUN} -n 64 --run-dir run") == 0
    assert train("--resume run -n 128 --set algo.learning_rate=1e-4") == 0
    for name in ("killed", "undone"):
        shutil.copytree("run", name, symlinks=True, ignore=shutil.ignore_patterns(place(96).name, place(128).name))
    assert train("--resume killed") == 0 and read_json("killed/changes.json") == read_json("run/changes.json")
    np.testing.assert_equal(final_state("killed"), final_state("run"))
    assert train("--resume undone --set algo.learning_rate=1e-3") == 0
    assert set(rates("undone").values()) == {1e-3} and not Path("undone/changes.json").exists()


def test_a_decaying_rate_keeps_its_place_when_the_epochs_change():
    assert train(f"{RUN} algo.lr_decay=0.5 algo.lr_floor=0 -n 64 --run-dir run") == 0
    assert train("--resume run -n 128 --set algo.n_epochs=3") == 0
    assert list(rates().values()) == [1e-3, 5e-4, 2.5e-4, 1.25e-4]


@pytest.mark.slow
def test_n_step_returns_take_the_new_discount_and_a_learned_entropy_weight_can_be_fixed():
    sizes = "algo.n_steps=3 algo.learning_starts=16 algo.batch_size=8 algo.buffer_size=99 algo.train_freq=8"
    assert train(f"--algo sac --env matrix:SeatedEcho-v0 -n 32 --run-dir run --set env.continuous=true {sizes}") == 0
    assert train("--resume run -n 64 --set algo.gamma=0.5 algo.ent_coef=0.25") == 0
    assert final_state("run")["training"]["replay_buffer"]["attributes"]["gamma"] == 0.5
    assert learned("run")[-1]["train/ent_coef"] == 0.25


@pytest.mark.slow
def test_all_ranks_take_the_change():
    assert Ranks(train, f"{RUN} run.tensorboard=true -n 64 --run-dir run").statuses() == [0, 0], errors(0)
    flags = "--resume run -n 128 --set algo.policy_kwargs.optimizer_kwargs.eps=0.01 algo.batch_size=8"
    assert Ranks(train, flags).statuses() == [0, 0], errors(0) + errors(1)
    first = final_state("run")["training"]
    for state in (first, *first["other_ranks"]):
        assert state["parts"]["policy.optimizer"]["param_groups"][0]["eps"] == 0.01
    assert len(read_json("run/changes.json")) == 2
    assert [file.stat().st_size > 0 for file in sorted(Path("run/tensorboard").iterdir())] == [False, True]


def test_any_other_key_is_refused_by_name_and_nothing_is_written(capsys):
    assert train(f"{RUN} -n 32 --run-dir run") == 0
    before = files_under("run")
    for key, value in [("policy_kwargs.net_arch", "[8]"), ("normalize", "false"), ("n_steps", 8), ("bc_weight", 0.5)]:
        assert train(f"--resume run -n 64 --set algo.{key}={value}") == 2
        assert f"cannot change algo.{key} (from" in (error := capsys.readouterr().err) and "--init-from" in error
    assert train("--resume run -n 64 --set algo.learning_rate=-1") == 2 and files_under("run") == before


@pytest.mark.parametrize(
    ("algorithm", "start", "change", "words"),
    [
        ("sac", {}, {"algo.buffer_size": 5, "algo.tau": 0.1}, r"change algo.buffer_size \(from \d+ to 5\)\. Leave"),
        ("sac", {"algo.ent_coef": 0.1}, {"algo.ent_coef": "auto"}, "part of the networks"),
        ("ppo_gail", {}, {"algo.gail_network.vector_widths": [4]}, "algo.gail_network.vector_widths"),
        ("ppo_gail", {}, {"algo.task_reward_weight": 0.5}, "another measure"),
        ("own_agents:KEEN", {}, {"algo.width": 3}, "algo.width"),
    ],
)
def test_what_the_saved_state_would_not_fit_is_refused(algorithm, start, change, words):
    stored = resolve(algorithm, "Pendulum-v1", changes=start)
    with pytest.raises(manege.InputError, match=f"{words}.*--init-from"):
        resumed(stored, None, None, None, None, change)


def test_a_users_algorithm_declares_its_own_tunable_keys():
    changes = {"algo.zeal": 2.0, "algo.learning_rate": 0.1}
    plan = resumed(resolve("own_agents:KEEN", "Pendulum-v1"), None, None, None, None, changes)
    assert (plan.algo.zeal, plan.algo.learning_rate) == (2.0, 0.1)
