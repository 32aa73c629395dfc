"""Dou Dizhu from the command line."""

import io
from pathlib import Path

import numpy as np
import pytest
from commands import ROOT, evaluate, final_state, place, read_json, train

import manege

MIXED = '[{"env":{"opponent":"random"},"steps":9},{}]'
SHIPPED = ROOT / "pretrained" / "dmc-doudizhu"
ACTOR_CRITIC = "--algo recurrent_ppo --n-envs 64 --set algo.batch_size=128 algo.n_steps=16"
SMALL = "--env doudizhu --set run.threads=1 run.eval_every=0"


@pytest.mark.parametrize(
    "flags",
    [
        "--algo dmc -n 40_000 --n-envs 128 --set algo.batch_size=64",
        pytest.param(f"{ACTOR_CRITIC} -n 12_000", marks=pytest.mark.slow),
        pytest.param(f"{ACTOR_CRITIC} --preset sub_actions -n 40_000", marks=pytest.mark.slow),
    ],
    ids=["dmc", "whole moves", "sub-actions"],
)
def test_in_seconds_it_learns_to_beat_the_rule_player_far_more_often_than_random_play_does(flags):
    assert train(f"{flags} {SMALL} --run-dir run") == 0
    assert manege.run_evaluation("run", episodes=400)["summary"]["success"]["mean"] > 0.2  # at random, 0.07


@pytest.mark.parametrize(
    "flags",
    [
        "--algo dmc --preset paper --set algo.policy_kwargs.net_arch=[8] algo.n_steps=32 --workers 2",
        "--algo recurrent_ppo --preset sub_actions --set algo.league.snapshot_every=128 algo.league.size=2",
    ],
    ids=["a network a seat", "sub-actions"],
)
@pytest.mark.slow
def test_a_preset_resumes_exactly_in_the_middle_of_its_games(flags):
    assert train(f"{flags} {SMALL} run.checkpoint_every=384 --n-envs 4 -n 768 --run-dir run") == 0
    assert train(f"--resume {place(384)} --run-dir copy") == 0
    np.testing.assert_equal(final_state("copy"), final_state("run"))
    assert evaluate("run --episodes 2 --json out.json") == 0
    keys = read_json("out.json")["env_settings"]
    assert keys["opponent"] == "expert" and not keys["open_hands"]


def test_the_shipped_policy_beats_the_rule_player_from_both_sides_and_is_filmed():
    assert evaluate("--episodes 600 --json out.json --video game.gif", SHIPPED) == 0
    sides = read_json("out.json")["success_by"]["side"]
    assert all(sides[side]["mean"] > 0.75 and sides[side]["episodes"] == 300 for side in ("landlord", "peasants"))
    assert Path("game.gif").stat().st_size > 10_000
    assert manege.load_policy(SHIPPED).make_env().simulator.settings.opponent == "expert"
    match = manege.run_evaluation("random", opponent=SHIPPED, episodes=100)
    assert match["summary"]["loss"]["mean"] > 0.9 and match["success_by"]["side"]["landlord"]["episodes"] == 50


@pytest.mark.parametrize("seat", ["landlord", "peasant", "Peasant2"])
def test_a_person_who_follows_the_hints_plays_a_game_to_its_end(seat, monkeypatch, capsys):
    printed, first_tries = [], ["", "zz", "34", "3333 4444 5555", "moves", "help"]

    def typed(prompt):
        printed.append(capsys.readouterr().out)
        return (
            first_tries.pop()
            if first_tries
            else printed[-1].removeprefix("Hint: ")
            if "Hint" in printed[-1]
            else "HINT"
        )

    monkeypatch.setattr("builtins.input", typed)
    assert evaluate(f"--play {seat} --seed 1 --episodes 1", SHIPPED) == 0
    text = "".join(printed) + capsys.readouterr().out
    assert all(words in text for words in ("'zz' is no list of cards", "The hand lacks", "your hand", "(you)", "of 1."))


def test_the_end_of_the_input_ends_the_game(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("\ufeffpass\r\n"))
    assert evaluate("expert --play") == 0 and "The leader cannot pass" in capsys.readouterr().out


@pytest.mark.parametrize("typed", ["hint\xa0", "\u3000hint", "\uff48\uff49\uff4e\uff54"])
def test_a_command_may_be_pasted_or_typed_in_full_width_as_cards_may(typed, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    assert evaluate("expert --play") == 0 and "Hint: " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "flags", "words"),
    [
        (train, "--algo ppo --env doudizhu", "Choose from recurrent_ppo, dmc"),
        (train, "--algo dmc --env doudizhu --set algo.side_key=null", "nobody for it"),
        (train, "--algo dmc --env doudizhu --set env.score=bombs", "'win' or 'doubling'"),
        (train, "--algo dmc --env CartPole-v1", "Dict observation"),
        (train, "--algo dmc --env doudizhu --set algo.normalize=true", "norm_obs=false"),
        (train, "--algo dmc --env doudizhu --set algo.side_key=seat", "no single number"),
        (train, "--algo recurrent_ppo --env doudizhu --set algo.policy=auto", "Leave algo.policy"),
        (train, f"--algo dmc --env doudizhu --set algo.curriculum.stages={MIXED}", "Only some stages"),
        (evaluate, f"{SHIPPED} --opponent random --set env.side=landlord", "env.side has no effect"),
        (evaluate, f"--play {SHIPPED}", "Put the policy before --play"),
        (evaluate, "expert --env drone --play", "policies of Dou Dizhu"),
        (evaluate, "expert --play --json out.json", "Leave out --json"),
        (evaluate, f"{SHIPPED} --export policy.onnx", "no export"),
    ],
)
def test_bad_input_is_refused(command, flags, words, capsys):
    assert command(flags) == 2 and words in capsys.readouterr().err and not Path("runs").exists()
