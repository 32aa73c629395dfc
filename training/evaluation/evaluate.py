"""`run_evaluation`: one policy on test episodes."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from stable_baselines3.common.vec_env import VecEnv

from ...agents.demos.store import DemonstrationError, DemonstrationWriter
from ...agents.spaces import mismatch
from ..environments import Environment, Simulated, find_environment
from ..errors import InputError, as_input_error
from ..machine import thread_count, torch_threads
from ..policy import Policy, load_policy
from ..seeds import first_seed
from ..settings.resolve import environment_keys
from ..settings.run import RunSettings, Settings
from ..vec_envs import Wrappers, build_vec_env, worker_options
from .episodes import play_episodes
from .players import Expert, Player, RandomPlayer
from .recording import Recorder
from .summary import summarise
from .video import check_can_draw, check_video_name, film

BUILT_IN = ("expert", "random")


class Arena(NamedTuple):
    """Where policies are evaluated."""

    environment: Environment
    keys: dict[str, Any]
    wrappers: Wrappers
    run: RunSettings | None = None  # whose workers shield a training run from a simulator that crashes

    @classmethod
    def of_run(cls, settings: Settings, keys: dict[str, Any]) -> "Arena":
        environment = find_environment(settings.environment)
        is_ours = isinstance(environment, Simulated)
        return cls(environment, keys, settings.algo["env_wrapper"], None if is_ours else settings.run)

    @property
    def batch_size(self) -> int:
        """The most environments to open at once. Other people's simulators may be heavy."""
        return 100 if isinstance(self.environment, Simulated) else 16

    def open(self, n_envs: int, **more: Any) -> "closing[VecEnv]":
        options = {} if self.run is None else worker_options(self.run, n_envs)
        return closing(build_vec_env(self.environment.name, self.keys | more, n_envs, self.wrappers, **options))


def open_policy(policy: str | Path | Policy, device: str = "cpu") -> str | Policy:
    """A loaded policy, or the name of a built-in one."""
    if isinstance(policy, Policy):
        return policy
    return str(policy).lower() if str(policy).lower() in BUILT_IN else load_policy(policy, device)


def choose_arena(
    trained: Policy | None, env: str | None, preset: str | None, changes: Mapping[str, Any], for_recording: bool
) -> Arena:
    """A policy's test environment, or that of `env`. Recording takes the training one, so that tests stay unseen."""
    if env is None and trained is None:
        raise InputError("Name the environment to play in, as in --env carla.")
    environment = find_environment(env or (trained.settings.environment if trained else ""))
    wrappers = trained.settings.algo["env_wrapper"] if trained else ()
    base: dict[str, Any] | None = None
    if trained is not None and environment.name == trained.settings.environment and preset is None:
        settings = trained.settings
        base = trained.env_keys(settings.demo_env if for_recording else settings.eval_env | dict(environment.test))
    return Arena(environment, environment_keys(environment, base, preset, changes, for_recording), wrappers)


def run_evaluation(
    policy: str | Path | Policy,
    env: str | None = None,
    *,
    preset: str | None = None,
    changes: Mapping[str, Any] | None = None,
    episodes: int = 100,
    seed: int = 0,
    deterministic: bool = True,
    video: str | Path | None = None,
    record: str | Path | None = None,
) -> dict[str, Any]:
    """Play test episodes, and return what `evaluate.py --json` writes.

    :param policy: a RUN, a loaded policy, "expert" or "random".
    :param changes: to the environment, such as {"env.town": "Town02.xodr"}.
    :param video: a file for the first episode.
    :param record: a new folder for the episodes as demonstrations. These are played in the training environment.
    """
    opened = open_policy(policy)
    arena = choose_arena(opened if isinstance(opened, Policy) else None, env, preset, changes or {}, record is not None)
    name = policy.settings.algorithm if isinstance(policy, Policy) else str(policy)
    return evaluate(name, opened, arena, episodes, seed, deterministic=deterministic, video=video, record=record)


def evaluate(
    name: str,
    policy: str | Policy,
    arena: Arena,
    n_episodes: int,
    seed: int,
    *,
    deterministic: bool = True,
    video: str | Path | None = None,
    record: str | Path | None = None,
) -> dict[str, Any]:
    if n_episodes < 1 or seed < 0 or n_episodes % 1 or seed % 1:
        raise InputError(
            f"{n_episodes} episodes from seed {seed} cannot be played. Give whole numbers: at least 1, and 0 or more."
        )
    n_episodes, seed = int(n_episodes), int(seed)
    environment, start = arena.environment, first_seed(seed, "test" if record is None else "demonstration")
    facts = {
        "env": environment.name,
        "simulator": environment.simulator,
        "seed": seed,
        "policy": name,
        "env_settings": arena.keys,
    }
    with ExitStack() as stack:
        venv = stack.enter_context(arena.open(min(n_episodes, arena.batch_size)))
        stack.enter_context(torch_threads(thread_count(0, venv.observation_space)))
        player, watchers = _player(policy, venv, environment.name, start), []
        if video is not None:
            check_video_name(Path(video))
            stage = stack.enter_context(arena.open(1, render_mode="rgb_array"))
            check_can_draw(stage, environment.name)
        with ExitStack() as recording:
            if record is not None:
                with as_input_error(DemonstrationError):
                    writer = DemonstrationWriter(record, venv.observation_space, venv.action_space, facts)
                watchers.append(Recorder(recording.enter_context(writer)))
            episodes = play_episodes(player, venv, n_episodes, start, deterministic=deterministic, watchers=watchers)
        if video is not None:
            who = policy.settings.algorithm if isinstance(policy, Policy) else policy
            caption = ", ".join([who, f"{environment.simulator} simulator", *filter(None, [episodes[0].get("town")])])
            film(
                Path(video),
                _player(policy, stage, environment.name, start),
                stage,
                start,
                caption,
                deterministic=deterministic,
            )
    return facts | {"episodes": episodes, "summary": summarise(episodes)}


def check_fits(policy: Policy, venv: VecEnv, env_name: str) -> None:
    if difference := mismatch(policy, venv):
        raise InputError(
            f"The policy does not fit {env_name}: it was trained on {difference}. "
            "Use the environment and the env.* keys that it was trained with."
        )


def _player(policy: str | Policy, venv: VecEnv, env_name: str, seed: int) -> Player:
    if isinstance(policy, Policy):
        check_fits(policy, venv, env_name)
        return policy
    return Expert(venv, env_name) if policy == "expert" else RandomPlayer(venv, seed)
