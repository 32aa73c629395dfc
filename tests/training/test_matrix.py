"""Every algorithm with every method, as the registry lists them, either trains and resumes exactly or is refused.

The methods that need the imitation extra train in tests/imitation_extra.
"""

from pathlib import Path

import pytest
from commands import final_state, train
from matrix import ALGORITHMS, assert_is_refused, assert_trains_and_resumes_exactly, flags_for, lacking, pairs

import manege
from manege.training.config.resolve import resolve

pytestmark = pytest.mark.usefixtures("no_curves")


@pytest.mark.parametrize(("algorithm", "method"), pairs(work=True, quick=("a2c", "dqn")))
def test_a_pair_trains_and_resumes_exactly(algorithm, method):
    assert_trains_and_resumes_exactly(algorithm, [method])


@pytest.mark.parametrize(("algorithm", "method"), pairs(work=False))
def test_any_other_pair_is_refused_with_the_capability_that_it_lacks(algorithm, method, capsys):
    assert_is_refused(algorithm, method, capsys)


def test_only_these_algorithms_are_refused():
    """So that a capability that is dropped by mistake does not pass as a refusal."""
    refused = {name: {each for each in ALGORITHMS if lacking(each, name)} for name in ("gail", "curriculum", "league")}
    assert refused == {
        "gail": {"bc", "ars", "mpc", "dmc", "combination_q"},
        "curriculum": {"bc", "ars"},
        "league": {"bc", "ars"},
    }


@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
@pytest.mark.parametrize(
    "methods", ["gail+curriculum", "gail+league", "curriculum+league", "gail+curriculum+focus+league"]
)
@pytest.mark.slow
def test_methods_combine_with_each_other(algorithm, methods):
    assert_trains_and_resumes_exactly(algorithm, methods.split("+"))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--algo ppo_gail --set algo.airl=true", "both replace the reward"),
        ("--algo a2c --set algo.gail_penalty=3", "a key of algo.gail, which is off"),
        ("--algo a2c --set algo.gial=true", "Did you mean algo.gail?"),
        ("--algo a2c --set algo.gail=maybe", "algo.gail is maybe"),
        ("--algo a2c --set algo.methods=gail", "algo.gail=true"),
        ("--algo a2c --set algo.gail=true algo.frame_stack=2", "single frames"),
    ],
)
def test_a_bad_choice_of_methods_is_refused(flags, words, capsys):
    assert train(f"--env toys:Cue-v0 {flags}") == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(("task", "preset"), [("carla", "traffic"), ("Pendulum-v1", None)])
def test_ppo_with_gail_is_ppo_gail(task, preset):
    assert resolve("ppo", task, preset, changes={"ALGO.Gail": True}) == resolve("ppo_gail", task, preset)


def test_a_method_that_a_recipe_has_can_be_turned_off_and_stays_off():
    flags, _ = flags_for("ppo_gail", [])
    assert train(flags, "algo.gail=false", "algo.n_steps=16", "algo.batch_size=16", "--run-dir", "run") == 0
    assert train("--resume run -n 160") == 0
    assert "callback/gail" not in final_state("run")["training"]["parts"]


def test_the_command_that_started_a_run_may_be_repeated_on_resuming(capsys):
    flags, switches = flags_for("ppo", ["gail"])
    command = flags, *switches, "algo.n_steps=16", "algo.batch_size=16", "--run-dir", "run"
    assert train(*command) == 0 and train(*command, "--resume", "run", "-n", 160) == 0
    assert train("--resume run --set algo.gail=false") == 2 and "cannot change algo.gail" in capsys.readouterr().err


def test_the_expert_of_a_two_player_game_acts_for_its_own_seat():
    episodes = manege.run_evaluation("expert", "matrix:SeatedEcho-v0", changes={"env.seats": 2}, episodes=20)[
        "episodes"
    ]
    assert {episode["seat"] for episode in episodes} == {"first", "second"}
    assert min(episode["return"] for episode in episodes) >= 0 and sum(each["win"] for each in episodes) >= 18


def test_the_printed_settings_of_plain_ppo_do_not_turn_gail_off(capsys):
    assert train("--algo ppo --env Pendulum-v1 --print-config") == 0
    Path("ppo.yaml").write_text(capsys.readouterr().out)
    assert [method.name for method in resolve("ppo_gail", None, config="ppo.yaml").methods] == ["gail"]
