"""The auction for the landlord, and the points that follow from it."""

import itertools

import numpy as np
import pytest

import manege
from manege.envs.doudizhu.auction import FIRST_BID
from manege.envs.doudizhu.moves import DECK, PASS, thermometer
from manege.envs.doudizhu.notation import read_bid, read_cards

# Every auction: each bid is a pass or a raise, and 3 ends it.
AUCTIONS = {
    bids[: bids.index(3) + 1] if 3 in bids else bids
    for bids in itertools.product(range(4), repeat=3)
    if all(bid == 0 or bid > max(bids[:turn], default=0) for turn, bid in enumerate(bids))
}


def action(bid):
    return FIRST_BID + bid - 1 if bid else PASS


def table(**keys):
    return manege.make_env("doudizhu", **{"opponent": "self", "bidding": True} | keys)


@pytest.mark.parametrize("score", ["win", "doubling"])
def test_in_every_auction_the_highest_bidder_takes_the_extra_cards_and_plays_for_twice_the_stake(score):
    env, landlords, bombs = table(score=score), set(), 0
    assert len(AUCTIONS) == 20
    for seed, bids in enumerate(sorted(AUCTIONS)):
        (seen, _), spoken, hands = env.reset(seed=seed), {}, {}
        kitty = env.simulator.games.kitty[0].copy()
        for turn, bid in enumerate(bids):
            assert seen in env.observation_space and seen["hand"].sum() == 17 and seen["stake"].tolist() == [1, 0, 0, 0]
            raises = range(max(bids[:turn], default=0) + 1, 4)
            assert seen["legal_moves"][seen["legal_moves"] >= 0].tolist() == [PASS, *map(action, raises)]
            mover = seen["side"].item()
            spoken[mover], hands[mover] = bid, env.simulator.hand(0).copy()
            seen, reward, done, _, info = env.step(action(bid))
        if not (stake := max(bids)):
            assert done and reward == 0 and info["seat_rewards"] == [0, 0, 0] and info["measures"]["all_passed"]
            continue
        landlord = max(spoken, key=spoken.get)
        assert (
            seen["side"] == landlord
            and seen["seat"][0]
            and (seen["hand"] == thermometer(hands[landlord] + kitty)).all()
        )
        assert all(
            (env.simulator.games.hands[0, (p - landlord) % 3] == hands[p]).all() for p in hands.keys() - {landlord}
        )
        while not done:
            mover = seen["side"].item()
            told = [row.argmax() if row.any() else None for row in seen["bids"]]
            assert told == [spoken.get((mover + later) % 3) for later in range(3)] and seen["stake"].argmax() == stake
            seen, reward, done, _, info = env.step(env.expert_action())
        won = stake * (1 if mover == landlord else -1) * (2 ** info["measures"]["bombs"] if score == "doubling" else 1)
        assert info["seat_rewards"] == [2 * won if player == landlord else -won for player in range(3)]
        assert reward == info["seat_rewards"][mover] > 0
        landlords.add(landlord)
        bombs += info["measures"]["bombs"]
    assert len(landlords) == 3 and bombs


def test_a_bidder_sees_neither_the_other_hands_nor_the_extra_cards():
    venv, rng = manege.make_vec_env("doudizhu", 16, seed=0, opponent="self", bidding=True), np.random.default_rng(0)
    simulator, observations = venv.unwrapped.simulator, venv.reset()
    for turn in range(3):
        changed = simulator.empty_observations()
        for hands, kitty in zip(simulator.games.hands, simulator.games.kitty):
            cards = rng.permutation(np.repeat(np.arange(15), DECK - hands[turn]))
            parts = (np.bincount(part, minlength=15) for part in np.split(cards, [17, 34]))
            hands[(turn + 1) % 3], hands[(turn + 2) % 3], kitty[:] = parts
        simulator.observe(np.arange(16), changed)
        np.testing.assert_equal(changed, observations)
        observations = venv.step(np.full(16, PASS))[0]


def test_each_player_is_as_likely_to_open():
    sides = manege.make_vec_env("doudizhu", 1500, seed=0, opponent="self", bidding=True).reset()["side"]
    assert np.bincount(sides.ravel()) == pytest.approx([500] * 3, rel=0.12)


@pytest.mark.parametrize(("hand", "bid"), [("3456789TJQK 3456 A 2", 0), ("3456789TJQK 3456 A R", 1), ("3333 22", 3)])
def test_the_rule_player_bids_by_its_high_cards_and_bombs(hand, bid):
    env = table()
    env.reset(seed=0)
    env.simulator.games.hands[0, 0] = read_cards(hand)
    assert env.expert_action() == action(bid)


def test_a_saved_auction_goes_on_alike():
    one, other = table(), table()
    one.reset(seed=1), one.step(action(1)), other.reset(seed=2)
    other.load_state_dict(one.state_dict())
    for bid in (2, 0):
        np.testing.assert_equal(other.step(action(bid)), one.step(action(bid)))


@pytest.mark.parametrize(
    ("bids", "refused", "words"),
    [((2,), action(2), "is 2 already. Bid 3, or pass"), ((), 1, "auction is still open"), ((3,), action(3), "is over")],
)
def test_an_illegal_action_is_an_error_and_changes_nothing(bids, refused, words):
    env = table()
    env.reset(seed=0)
    for bid in bids:
        env.step(action(bid))
    before = env.state_dict()
    with pytest.raises(ValueError, match=words):
        env.step(refused)
    np.testing.assert_equal(env.state_dict(), before)


@pytest.mark.parametrize(("text", "bid"), [("2", 2), (" Bid 3\r", 3), ("\uff12", 2), ("PASS", 0), ("p", 0), ("0", 0)])
def test_bids_are_read_as_people_type_them(text, bid):
    assert read_bid(text, highest=1) == action(bid)
