"""The engine's actions and the layout of the observations. Networks import this without the engine."""

DIRECTIONS = ("left", "top_left", "top", "top_right", "right", "bottom_right", "bottom", "bottom_left")
ACTIONS = (
    "idle",
    *DIRECTIONS,
    "long_pass",
    "high_pass",
    "short_pass",
    "shot",
    "sprint",
    "release_direction",
    "release_sprint",
    "sliding",
    "dribble",
    "release_dribble",
)
STICKY = (*DIRECTIONS, "sprint", "dribble")  # these actions stay in effect until released
KICKS = tuple(map(ACTIONS.index, ("long_pass", "high_pass", "short_pass", "shot")))
# The first head chooses idle, a move, or one of the others; the second chooses a move's direction.
ACTION_TREE = ((0,), *((1, direction) for direction in range(8)), *((kind,) for kind in range(2, 12)))

TEAM_SIZE = 11
ROW_SIZE = 7  # of one player: position (2), direction (2), speed, distance from the controlled player, tiredness
FEATURE_SHAPES = {
    "player": (29,),
    "ball": (18,),
    "match": (17,),
    "left_team": (TEAM_SIZE - 1, ROW_SIZE + 1),  # a row ends in 1 if its player is on the pitch, and else is all 0
    "right_team": (TEAM_SIZE, ROW_SIZE + 1),
    "left_closest": (ROW_SIZE,),
    "right_closest": (ROW_SIZE,),
}
OWN_POSITION = slice(10, 12)  # in "player"
BALL_OFFSET = slice(9, 11)  # in "ball"
