"""Dou Dizhu from the command line."""

import io
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from commands import ROOT, evaluate, final_state, place, read_json, train

import manege
from manege.training.evaluation.episodes import play_episodes

MIXED = '[{"env":{"opponent":"random"},"steps":9},{}]'
SHIPPED = ROOT / "pretrained" / "dmc-doudizhu"
SHIPPED_BIDDER = ROOT / "pretrained" / "dmc-doudizhu-bidding"
SHIPPED_COMBINATION_Q = ROOT / "pretrained" / "combination_q-doudizhu"
ACTOR_CRITIC = "--algo recurrent_ppo --n-envs 64 --set algo.batch_size=128 algo.n_steps=16"
SMALL = "--env doudizhu --set run.threads=1 run.eval_every=0"


@pytest.mark.parametrize(
    "flags",
    [
        "--algo dmc -n 40_000 --n-envs 128 --set algo.batch_size=64",
        pytest.param("--algo combination_q -n 24_000 --n-envs 64 --set algo.batch_size=128", marks=pytest.mark.slow),
        pytest.param(f"{ACTOR_CRITIC} -n 12_000", marks=pytest.mark.slow),
        pytest.param(f"{ACTOR_CRITIC} --preset sub_actions -n 40_000", marks=pytest.mark.slow),
    ],
    ids=["dmc", "combination_q", "whole moves", "sub-actions"],
)
def test_in_seconds_it_learns_to_beat_the_rule_player_far_more_often_than_random_play_does(flags):
    assert train(f"{flags} {SMALL} --run-dir run") == 0
    assert manege.run_evaluation("run", episodes=400)["summary"]["success"]["mean"] > 0.2  # at random, 0.07


@pytest.mark.parametrize(
    "flags",
    [
        "--algo dmc --preset paper --set algo.policy_kwargs.net_arch=[8] algo.n_steps=32 --workers 2",
        "--algo recurrent_ppo --preset sub_actions --set algo.league.snapshot_every=128 algo.league.size=2",
        "--algo combination_q --set env.bidding=true algo.batch_size=32 algo.buffer_size=100",
        "--algo recurrent_ppo --set env.bidding=true algo.league.snapshot_every=128",
    ],
    ids=["a network a seat", "sub-actions", "partitions and bids", "bids in a league"],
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


def test_the_shipped_combination_q_beats_the_rule_player():
    assert manege.run_evaluation(SHIPPED_COMBINATION_Q, episodes=500)["summary"]["success"]["mean"] > 0.65


def test_the_shipped_bidder_earns_more_than_with_random_bids():
    policy, rng = manege.load_policy(SHIPPED_BIDDER), np.random.default_rng(0)

    def with_random_bids(observations, *_):
        legal = observations["legal_moves"]
        bids = legal[np.arange(len(legal)), rng.integers((legal >= 0).sum(axis=1))]
        return np.where(observations["stake"][:, 0], bids, policy.predict(observations, deterministic=True)[0]), None

    venv = manege.make_vec_env("doudizhu", 800, bidding=True)
    learned, at_random = (
        np.mean([episode["points"] for episode in play_episodes(player, venv, 800, 0)])
        for player in (policy, SimpleNamespace(predict=with_random_bids))
    )
    assert learned > at_random + 0.3 and at_random > 0


def test_runs_with_and_without_bidding_are_not_compared(capsys):
    assert evaluate(f"{SHIPPED} {SHIPPED_BIDDER}") == 2
    assert "evaluate them separately" in (message := capsys.readouterr().err) and "--set" not in message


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


def test_a_person_bids_and_is_paid_by_the_stake(monkeypatch, capsys):
    """The shipped policy has not learned to bid, so the rule player does that for it."""
    printed, first_tries = [], ["3", "4", "kk", "moves"]

    def typed(prompt):
        printed.append(capsys.readouterr().out)
        if first_tries:
            return first_tries.pop()
        return printed[-1].removeprefix("Hint: ") if "Hint" in printed[-1] else "hint"

    monkeypatch.setattr("builtins.input", typed)
    assert evaluate(f"{SHIPPED} --play --seed 1 --episodes 1 --set env.bidding=true") == 0
    text = "".join(printed) + capsys.readouterr().out
    assert text.count("That is no bid") == 2 and "rule player bids for it" in text and "The stake is 3" in text
    assert "You are the landlord" in text and re.search(r"you (win 6\. .*: |lose 6\. .*: -)6\.", text)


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
        (train, "--algo ppo --env doudizhu", "Choose from recurrent_ppo, dmc, combination_q"),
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
        (train, "--algo combination_q --env CartPole-v1", "split a hand into groups"),
        (train, "--algo combination_q --env doudizhu --set algo.policy_kwargs.n_samples=0", "from 1 to 1,000"),
        (train, f"--algo combination_q --env doudizhu --init-from {SHIPPED}", "cannot train. Use --algo dmc"),
        (train, f"--algo recurrent_ppo --env doudizhu --init-from {SHIPPED_COMBINATION_Q}", "Use --algo combination_q"),
        (train, f"--algo dmc --env doudizhu --init-from {SHIPPED_COMBINATION_Q}", "only combination_q can teach"),
        (evaluate, "expert --env doudizhu --set env.bidding=true env.side=landlord", "the auction decides"),
    ],
)
def test_bad_input_is_refused(command, flags, words, capsys):
    assert command(flags) == 2 and words in capsys.readouterr().err and not Path("runs").exists()
