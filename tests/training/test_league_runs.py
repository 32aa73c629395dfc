"""Self-play and matches from the command line, on a toy game."""

from pathlib import Path

import numpy as np
import pytest
from commands import evaluate, final_state, learned, place, read_json, train

import manege

DUEL = "--env toys:Duel-v0 --n-envs 4 --set run.eval_episodes=4 run.keep_checkpoints=99 run.threads=1"
PPO = f"--algo ppo {DUEL} algo.n_steps=10 algo.batch_size=40 algo.learning_rate=0.01 algo.gamma=0.5"


@pytest.mark.parametrize(
    "flags",
    [
        f"{PPO} algo.normalize=true --workers 2",
        PPO.replace("ppo", "recurrent_ppo") + " algo.n_epochs=1 algo.policy_kwargs.lstm_hidden_size=8",
        f"--algo dqn {DUEL} algo.learning_starts=40 algo.train_freq=5 algo.buffer_size=500",
    ],
    ids=["ppo", "recurrent_ppo", "dqn"],
)
@pytest.mark.slow
def test_a_bounded_pool_resumes_exactly_in_the_middle_of_its_matches(flags):
    league = "algo.league.snapshot_every=40 algo.league.size=3 run.checkpoint_every=200"
    assert train(f"{flags} --set {league} -n 480 --run-dir run") == 0
    assert train(f"--resume {place(200)} --run-dir copy") == 0
    np.testing.assert_equal(final_state("copy"), final_state("run"))
    assert train(f"--resume {place(200)} --run-dir moved --workers 1") == 0
    np.testing.assert_equal(final_state("moved")["policy"], final_state("run")["policy"])
    assert read_json("copy/league.json") == read_json("run/league.json") and Path("run/league.png").exists()
    assert 3 <= learned("run")[-2]["league/snapshots"] <= 5


def test_a_match_is_played_from_both_seats_and_tells_the_stronger(capsys):
    assert train(f"{PPO} algo.league=true run.checkpoint_every=400 -n 800 --run-dir run") == 0
    assert evaluate(f"run --opponent {place(0)} --stochastic --episodes 40 --json match.json") == 0
    match = read_json("match.json")
    assert [episode["seat"] for episode in match["episodes"]] == ["first", "second"] * 20
    assert match["summary"]["win"]["mean"] > 0.8 and "against run/checkpoints" in " ".join(
        capsys.readouterr().out.split()
    )
    back = manege.run_evaluation(place(0), opponent="run", episodes=40, deterministic=False)["summary"]
    assert back["loss"]["mean"] > 0.8
    assert manege.run_evaluation("run", opponent="run", episodes=6)["summary"]["draw"]["mean"] == 1
    assert manege.run_evaluation("run", episodes=6)["opponent"] == "random"

    assert train(f"{PPO} env.cues=4 algo.league=true -n 40 --run-dir other") == 0
    for opponent, words in (("other --set env.cues=3", "does not fit this game"), ("expert", "cannot be the opponent")):
        assert evaluate(f"run --opponent {opponent}") == 2 and words in capsys.readouterr().err
    assert evaluate("random --env CartPole-v1 --opponent random") == 2 and "no game for two" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (PPO, "Set algo.league=true"),
        ("--algo ppo --env CartPole-v1 --set algo.league=true", "needs a game for two"),
        (f"{PPO} algo.league.size=1", "algo.league.size"),
        (f"{PPO} algo.league.samplng=recent", "Did you mean sampling"),
        (f"{PPO} algo.league=true algo.frame_stack=2", "single frames"),
        (f"{PPO} algo.league=true algo.env_wrapper=[FlattenObservation]", "set seat_spaces too"),
    ],
)
def test_a_bad_league_is_refused_before_anything_is_written(flags, words, capsys):
    assert train(f"{flags} --run-dir run") == 2
    assert words in capsys.readouterr().err and not Path("run").exists()
