"""A thin driver of gfootball's compiled engine.

gfootball's own Python environment copies each observation several times, takes no seed, and loads saved states with
pickle, so it is not used. The tests check that this driver plays identically, bit for bit.
"""

from collections.abc import Sequence
from typing import Any

import gfootball_engine as native
import numpy as np
from gfootball.env.config import Config
from gfootball.env.scenario_builder import all_scenarios

from ..common.words import look_up
from .definitions import ACTIONS, STICKY
from .scene import NOBODY, Scene

PHYSICS_STEPS = 10  # per environment step of 0.1 s
SET_PIECE_STEPS = 20  # a set piece is taken automatically after this many steps of waiting
AIM_STEPS = 30  # until this many steps its taker is steered at the opponents' goal, and then at their own
IDLE, LEFT, RIGHT, SHORT_PASS = map(ACTIONS.index, ("idle", "left", "right", "short_pass"))
OPPOSITE_ACTION = (0, 5, 6, 7, 8, 1, 2, 3, 4, *range(9, len(ACTIONS)))
_BUTTONS, _STICKY_BUTTONS = ([int(getattr(native.e_BackendAction, n)) for n in names] for names in (ACTIONS, STICKY))
_idle_engines: list[Any] = []  # an engine never frees its 60 MB, so closed engines are reused


def check_scenario(name: str) -> None:
    """Raise a ValueError for an unknown scenario, on which gfootball would exit the process."""
    known = sorted(scenario for scenario in all_scenarios() if not scenario.startswith("test"))
    look_up("env.scenario", name, {scenario: scenario for scenario in known})


class Engine:
    """Seat 0 plays the left side, and seat 1, if there is one, the right. `scene` is the current state."""

    scene: Scene

    def __init__(self, scenario: str, n_seats: int) -> None:
        check_scenario(scenario)
        self.scenario, self.n_seats = scenario, n_seats
        config = self._scenario_config(0)
        self.n_steps: int = config.game_duration
        self.ends_on_goal: bool = config.end_episode_on_score
        self.ends_on_stoppage: bool = config.end_episode_on_out_of_play
        self.ends_on_lost_ball: bool = config.end_episode_on_possession_change
        self._game: Any = None

    def _scenario_config(self, seed: int) -> Any:
        values = {
            "level": self.scenario,
            "players": [f"agent:left_players=1,right_players={self.n_seats - 1}"],
            "game_engine_random_seed": seed,
            "reverse_team_processing": bool(seed % 2),  # which side moves first within a step
            "episode_number": seed // 2,  # its parity decides who kicks off
        }
        return Config(values).ScenarioConfig()

    def reset(self, seed: int) -> None:
        """Start an episode. The seed, below 2**31, determines all of its randomness."""
        if self._game is None:
            self._game = _idle_engines.pop() if _idle_engines else _start_engine()
        self._seed, self._last_owner = seed, NOBODY
        self._game.state = native.GameState.game_running
        self._game.reset(self._scenario_config(seed), False)
        self._read_when_in_play()
        self._was_normal = False

    def step(self, actions: Sequence[int]) -> bool:
        """Take an action per seat, in that seat's own view. Return whether a rule other than the clock ends play."""
        game, waited = self._game, self._game.waiting_for_game_count
        for seat, action in enumerate(actions):
            if waited >= SET_PIECE_STEPS:
                action = self._forced_action(seat, waited)
            elif seat:
                action = OPPOSITE_ACTION[action]
            game.perform_action(_BUTTONS[action], seat == 0, 0)
        game.step()
        self._read_when_in_play()
        scene = self.scene
        game.waiting_for_game_count = game.waiting_for_game_count + 1 if scene.mode else 0
        is_stopped, self._was_normal = self._was_normal and scene.mode != 0, scene.mode == 0
        is_lost = NOBODY not in (scene.owner, self._last_owner) and scene.owner != self._last_owner
        if scene.owner != NOBODY:
            self._last_owner = scene.owner
        return (
            (self.ends_on_goal and any(scene.score))
            or (self.ends_on_stoppage and is_stopped)
            or (self.ends_on_lost_ball and is_lost)
        )

    def _forced_action(self, seat: int, waited: int) -> int:
        """The action that forces a set piece to be taken. Without it, a side could stall until the end."""
        if waited == SET_PIECE_STEPS:
            return SHORT_PASS
        if (self.scene.owner, self.scene.owning_player) != (seat, self.scene.controlled[seat]):
            return IDLE
        forwards, backwards = (LEFT, RIGHT) if seat else (RIGHT, LEFT)
        return forwards if waited < AIM_STEPS else backwards

    def _read_when_in_play(self) -> None:
        game = self._game
        while not (info := game.get_info()).is_in_play:
            game.step()
        sticky, controlled = np.zeros((2, len(STICKY)), bool), [NOBODY, NOBODY]
        for seat in range(self.n_seats):
            sticky[seat] = [game.sticky_action_state(button, seat == 0, 0) for button in _STICKY_BUTTONS]
            controlled[seat] = (info.right_controllers if seat else info.left_controllers)[0].controlled_player
        position, direction = info.ball_position, info.ball_direction
        self.scene = Scene(
            ball=np.array([position[0], position[1], position[2], direction[0], direction[1], direction[2]]),
            teams=(_team(info.left_team), _team(info.right_team)),
            controlled=(controlled[0], controlled[1]),
            sticky=sticky,
            owner=info.ball_owned_team,
            owning_player=info.ball_owned_player,
            mode=int(info.game_mode),
            score=(info.left_goals, info.right_goals),
            steps_left=self.n_steps - info.step,
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "scenario": [self.scenario, self.n_seats],
            "seed": self._seed,
            "last_owner": self._last_owner,
            "was_normal": self._was_normal,
            "game": np.frombuffer(self._game.get_state(""), np.uint8),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["scenario"] != [self.scenario, self.n_seats]:  # the engine would exit the process
            scenario, n_seats = state["scenario"]
            raise ValueError(f"This state is of {scenario} with {n_seats} seats. Load it into a matching environment.")
        self.reset(state["seed"])
        self._game.set_state(state["game"].tobytes())
        self._last_owner, self._was_normal = state["last_owner"], state["was_normal"]
        self._read_when_in_play()

    def close(self) -> None:
        if self._game is not None:
            _idle_engines.append(self._game)
            self._game = None


def _start_engine() -> Any:
    game = native.GameEnv()
    game.game_config.physics_steps_per_frame = PHYSICS_STEPS
    game.start_game()
    return game


def _team(players: Any) -> np.ndarray:
    rows = []
    for index in range(len(players)):  # iterating would end in a C++ exception, which is slow
        player = players[index]
        position, direction = player.position, player.direction
        state = (player.tired_factor, player.has_card, player.is_active, int(player.role))
        rows.append((position[0], position[1], direction[0], direction[1], *state))
    return np.array(rows, float)
