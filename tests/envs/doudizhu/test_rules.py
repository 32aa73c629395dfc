"""The engine, against rlcard and against itself."""

import numpy as np
import pytest
import rlcard
from hypothesis import given
from hypothesis import strategies as st
from rlcard.games.doudizhu.utils import ID_2_ACTION
from rlcard.models.doudizhu_rule_models import DouDizhuRuleAgentV1

import manege
from manege.envs.common.batch import Outcome
from manege.envs.doudizhu import rules
from manege.envs.doudizhu.moves import DECK, N_MOVES, PASS, RANKS, Category, all_moves, pack, thermometer
from manege.envs.doudizhu.notation import legal_move, read_cards, write_move

MOVES = all_moves()
NAMES = ["".join(rank * n for rank, n in zip(RANKS, cards)) or "pass" for cards in MOVES.cards.tolist()]
NUMBERS = {name: number for number, name in enumerate(NAMES)}
HANDS = st.lists(st.sampled_from(range(54)), min_size=1, max_size=20, unique=True).map(
    lambda cards: np.bincount(np.repeat(np.arange(15), DECK)[cards], minlength=15)
)


def table(hands=None, **keys):
    env = manege.make_env("doudizhu", **{"opponent": "self"} | keys)
    env.reset(seed=0)
    if hands is not None:
        env.simulator.set_hands(0, np.stack([read_cards(hand) for hand in hands]))
    return env


def legal_moves(hand, to_beat=PASS):
    legal = np.empty(rules.MAX_LEGAL, np.int16)
    return legal[: rules.list_legal(MOVES, pack(hand), to_beat, legal)].tolist()


def test_the_moves_are_rlcards_and_keep_their_numbers():
    assert sorted(NAMES) == sorted(ID_2_ACTION) and len(NUMBERS) == N_MOVES
    counts = [1, 15, 13, 13, 182, 156, 36, 52, 45, 21_822, 2_939, 1_326, 858, 13, 1]
    assert np.bincount(MOVES.paths[:, 0]).tolist() == counts
    assert MOVES.paths.tolist() == sorted(MOVES.paths.tolist())


@pytest.mark.parametrize("n_games", [300, pytest.param(2000, marks=pytest.mark.slow)])
def test_in_rlcards_games_every_turn_has_the_same_legal_moves_and_the_same_side_wins(n_games):
    """Half are played at random, to reach rare moves. In the others, our rule player must be able to play rlcard's."""
    theirs, simulator, outcome = rlcard.make("doudizhu", config={"seed": 0}).game, table().simulator, Outcome.empty(1)
    games, rng, rule_player, seen = simulator.games, np.random.default_rng(0), DouDizhuRuleAgentV1(), set()
    for game in range(n_games):
        state, _ = theirs.init_game()
        hands = ["".join(card.rank or card.suit[0] for card in player.current_hand) for player in theirs.players]
        simulator.set_hands(0, np.stack([read_cards(hand) for hand in hands]))
        while not theirs.is_over():
            legal = games.legal[0, : games.n_legal[0]]
            assert {NAMES[move] for move in legal} == set(state["actions"])
            move = rng.choice(legal) if game % 2 else simulator.expert_action()[0]
            if game % 2 == 0:
                assert_plays_alike(move, NUMBERS[rule_player.step({"raw_obs": state})], games)
            seen.add(MOVES.paths[move, 0])
            simulator.step(np.array([move]), outcome)
            state, _ = theirs.step(NAMES[move])
            assert outcome.terminated[0] == theirs.is_over()
        assert games.winner[0] == theirs.winner_id and outcome.rewards[0] == 1
    assert len(seen) >= len(Category) - (n_games < 2000)


def assert_plays_alike(ours, theirs, games):
    """But for what both leave to chance: kickers, and whether to bomb."""
    paths, wanted = MOVES.paths[[ours, theirs], :3].tolist(), MOVES.paths[games.to_beat[0], 0]
    may_bomb = wanted != Category.PASS and games.turns[0] % 3 != 2 and wanted not in (paths[0][0], paths[1][0])
    assert paths[0] == paths[1] or may_bomb


@pytest.mark.parametrize(
    ("policy", "opponent", "rlcards"),
    [("expert", "expert", 0.48), ("expert", "random", 0.93), ("random", "expert", 0.06)],
)
def test_the_landlord_wins_as_often_as_among_rlcards_players(policy, opponent, rlcards):
    changes = {"env.opponent": opponent, "env.side": "landlord"}
    episodes = manege.run_evaluation(policy, "doudizhu", changes=changes, episodes=2000)["episodes"]
    assert np.mean([episode["success"] for episode in episodes]) == pytest.approx(rlcards, abs=0.03)


def test_swapping_the_hidden_hands_changes_no_observation():
    venv, rng = manege.make_vec_env("doudizhu", 32, seed=0, opponent="self"), np.random.default_rng(0)
    simulator, everyone = venv.unwrapped.simulator, np.arange(32)
    observations = venv.reset()
    for _ in range(80):
        state, changed = simulator.state_dict(), simulator.empty_observations()
        for hands, turn in zip(simulator.games.hands, simulator.games.turns):
            others = [(turn + 1) % 3, (turn + 2) % 3]
            cards = rng.permutation(np.repeat(np.arange(15), hands[others].sum(axis=0)))
            hands[others] = [np.bincount(part, minlength=15) for part in np.split(cards, [hands[others[0]].sum()])]
        assert (simulator.games.hands != state["games"]["hands"]).any()
        simulator.observe(everyone, changed)
        np.testing.assert_equal(changed, observations)
        simulator.load_state_dict(state)
        observations = venv.step(simulator.expert_action())[0]


DEAL = ("3333 44 55 66 789TJ QQ K BR", "44 55 66 777 888 999 TT", "T JJJ QQ KKK AAAA 2222")


def test_a_peasant_sees_douzeros_observation():
    def code(*texts):
        return thermometer(np.stack([read_cards(text) for text in texts])).squeeze()

    env = table(DEAL, open_hands=True)
    for text in ("44", "55", "QQ", "3333"):
        seen, *_ = env.step(NUMBERS[text])
    np.testing.assert_equal(
        {key: part for key, part in seen.items() if key not in ("hand_sizes", "bombs", "seat", "legal_moves")},
        {
            "hand": code("44 66 777 888 999 TT"),
            "unseen": code("55 66 789TJ QQ K BR T JJJ KKK AAAA 2222"),
            "other_hands": code("T JJJ KKK AAAA 2222", "55 66 789TJ QQ K BR"),
            "to_beat": code("3333"),
            "played": code("QQ", "3333 44"),
            "last_moves": code("QQ", "3333"),
            "history": code(*["pass"] * 11, "44", "55", "QQ", "3333"),
            "side": [1],
        },
    )
    assert (seen["hand_sizes"].argmax(axis=1) + 1).tolist() == [15, 14] and seen["legal_moves"][:2].tolist() == [0, -1]
    assert seen["bombs"].tolist() == [0, 1] + [0] * 13 and seen["seat"].tolist() == [0, 1, 0]


@pytest.mark.parametrize(("score", "stake"), [("win", 1), ("doubling", 4)])
def test_a_bomb_and_the_rocket_each_double_the_stake(score, stake):
    env, rewards = table(DEAL, score=score), []
    for text in ("3333", "445566", "789TJ", "QQ", "K", "BR"):
        rewards.append(env.step(NUMBERS[text])[1])
        for _ in range(2 * (text != "BR")):
            rewards.append(env.step(PASS)[1])
    assert rewards == [0] * 15 + [stake]
    with pytest.raises(ValueError, match="game is over"):
        env.step(PASS)


def test_against_an_opponent_the_sides_take_turns_and_a_loss_costs_the_stake():
    env, results = table(opponent="expert"), set()
    for game in range(30):
        seen, done = env.reset(seed=None if game else 0)[0], False
        while not done:
            assert seen["side"] == game % 2
            seen, reward, done, _, info = env.step(env.expert_action())
        assert info["is_success"] == ((env.simulator.games.winner[0] > 0) == game % 2)
        results.add((info["measures"]["side"], info["is_success"], reward))
    assert results == {(side, won, 2 * won - 1) for side in ("landlord", "peasants") for won in (True, False)}


def test_every_card_is_as_likely_to_go_to_each_seat():
    venv = manege.make_vec_env("doudizhu", 4000, seed=0, opponent="self")
    venv.reset()
    games = venv.unwrapped.simulator.games
    assert (games.hands.sum(axis=1) == DECK).all() and (games.kitty <= games.hands[:, 0]).all()
    np.testing.assert_allclose(games.hands.mean(axis=0), np.outer([20, 17, 17], DECK) / 54, atol=0.05)


@pytest.mark.parametrize(
    ("action", "words"), [(PASS, "cannot pass"), (NUMBERS["2"], "lacks 2"), (N_MOVES, "under 27,472"), (1.5, "whole")]
)
def test_an_illegal_move_is_an_error_and_changes_nothing(action, words):
    env = table(DEAL)
    before = env.state_dict()
    with pytest.raises(ValueError, match=words):
        env.step(action)
    np.testing.assert_equal(env.state_dict(), before)


def test_the_richest_known_hand_fits_the_list():
    assert len(legal_moves(read_cards("333 444 555 666 789TJQKA"))) == 519


@given(HANDS, HANDS, st.data())
def test_a_move_is_explained_away_exactly_when_it_is_not_listed(hand, other_hand, data):
    leads = legal_moves(hand)
    assert leads == [move for move in np.flatnonzero((MOVES.cards <= hand).all(axis=1)) if move != PASS]
    to_beat = data.draw(st.sampled_from([PASS, *legal_moves(other_hand)]))
    legal = legal_moves(hand, to_beat)
    for move in [PASS, *leads]:
        if move in legal:
            assert legal_move(read_cards(write_move(move)), hand, to_beat) == move
        else:
            with pytest.raises(ValueError):
                legal_move(MOVES.cards[move], hand, to_beat)


@given(st.text(max_size=30))
def test_any_text_is_cards_or_a_plain_complaint(text):
    try:
        assert read_cards(text).shape == (15,)
    except ValueError as reason:
        assert "The cards are" in str(reason)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("33 44 55", "334455"),
        ("10jqka", "TJQKA"),
        (" PASS\r", "pass"),
        ("k,K,3,k", "3KKK"),
        ("rocket", "BR"),
        ("\uff13", "3"),
    ],
)
def test_moves_are_read_as_people_type_them(text, name):
    assert read_cards(text).tolist() == MOVES.cards[NUMBERS[name]].tolist()


@pytest.mark.parametrize(
    ("text", "to_beat", "words"),
    [
        ("3456", "pass", "five ranks in a row"),
        ("333 BR", "pass", "never both jokers"),
        ("44", "5", "A pair cannot follow 5. Play a higher single, a bomb or the rocket"),
        ("456789", "34567", r"straight \(6 cards\) cannot follow"),
        ("333K", "3444", "no higher than 4 4 4 3. Kickers do not count"),
        ("3333", "BR", "Nothing beats"),
    ],
)
def test_the_reason_is_told(text, to_beat, words):
    with pytest.raises(ValueError, match=words):
        legal_move(read_cards(text), read_cards(DEAL[0]), NUMBERS[to_beat])
