"""Elo ratings."""

INITIAL_RATING = 1000.0


def expected_score(rating: float, other: float) -> float:
    """A win scores 1 and a draw 1/2. A lead of 400 points makes the odds ten to one."""
    return 1 / (1 + 10 ** ((other - rating) / 400))


def rating_gain(rating: float, other: float, score: float, k: float) -> float:
    """The points that one match adds to `rating` and takes from `other`."""
    return k * (score - expected_score(rating, other))
