"""`TaskSpec`, which declares a task, and the optional hooks that a spec or its environments may offer."""

import importlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, NamedTuple, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np
from pydantic import BaseModel

from .common.batch import BatchSimulator
from .common.link import Link

Keys = Mapping[str, Any]  # `env.*` keys and their values
Sections = Mapping[str, Keys]  # of "env", "eval_env" and "demo_env", with values that are not checked yet
Summarise = Callable[[list[dict[str, Any]]], dict[str, dict[str, Any]]]  # episodes to {measure: {"mean", "ci95"}}


class EpisodeTable(NamedTuple):
    """A table with a row for each episode or group of episodes, as plain text."""

    title: str
    headings: list[str]
    rows: list[list[str]]
    caption: str | None = None


class Incident(NamedTuple):
    """A moment at which an episode went wrong. Its words name the clip that `evaluate.py --clips` films of it."""

    kind: str  # what went wrong, in a word or two
    step: int | None = None  # of the unwrapped task, counted from 1; None is the episode's end
    scenario: str | None = None  # the situation in which it happened


class Mark(NamedTuple):
    """Where an incident happened, for the maps of `evaluate.py --report`."""

    map: str  # a key of the environment's `maps`; see `HasMaps`
    x: float  # m, to the right
    y: float  # m, downwards
    incident: Incident  # what happened there, and when


class MapLayer(NamedTuple):
    """Filled polygons of one colour, in the frame of a `Mark`."""

    polygons: np.ndarray  # (n, corners, 2), m
    colour: str  # as matplotlib names it


class AgentFiles(NamedTuple):
    """A task's part of the folder that `evaluate.py --export-agent` writes."""

    files: dict[str, bytes]  # by name
    keys: Keys  # the `env.*` keys in the child process, whose working folder is the agent's
    options: Mapping[str, Any]  # the agent's own entries of `agent.json`


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    """Declares a task. Name an instance on the command line as `--env module:NAME`.

    A hook refuses bad input by raising `ValueError` with the cause and the cure.

    :param entry_point: makes one `gymnasium.Env`. It gets the `env.*` keys as keywords, and `render_mode` for a video.
    :param settings_class: a pydantic model of the `env.*` keys. With none, the keys are passed on unchecked.
    :param validation: the keys that differ from training in the episodes that pick the best checkpoint.
    :param test: the keys that differ from training in `evaluate.py`.
    :param demonstration: the keys that differ from training while demonstrations are recorded.
    :param ranked_by: the measures that rank checkpoints, higher first. Each breaks ties in the one before it, and the
        return comes last. One that an evaluation does not report is skipped.
    :param measure_ranges: the least and greatest possible values of measures, by name or by a pattern like `*_per_km`.
        An interval over seeds stays within them.
    :param plots: extra panels of `curves.png`, as {title: {metric: label}}.
    :param file_keys: keys whose values may be paths. A run keeps its own copy of each file.
    :param folder_keys: those of `file_keys` that may name a folder, each with the suffix of the files read from it.
    :param machine_keys: keys that describe the machine and not the experiment, and so may change on resuming.
    :param observation_keys: keys that shape a policy's observations and actions, and not the world.
    :param space_keys: keys that change both the world and the spaces, so a policy plays only with its own values.
    :param observation_parts_key: the one of those whose value lists the parts of a Dict observation.
    :param reward_key: the key that chooses the reward, if a user's own may be named there. See `builtin_reward`.
    :param expert_keys: keys that change only how the expert acts.
    :param group_by: measures whose values are names. Evaluation also reports success for each name.
    :param title_keys: keys whose values stand in the title of a table of results.
    :param caption_measures: measures whose values are names, and stand in the caption of a video.
    :param two_player: the keys that open a second seat, for self-play or an opponent.
    :param single_player: the keys that make a game that was learned by self-play a task for one player.
    :param self_play: whether a new run turns self-play on, because the task has no opponent of its own.
    :param recipes_of: another task whose recipes serve this one too.
    :param legal_actions_key: the part of the observation that lists the legal actions, if a mask would be too large.
    :param requires: the capabilities that a built-in algorithm needs to learn this task.
    :param max_eval_envs: the most environments that an evaluation opens at once.
    :param steps_in_threads: whether its environments share no state and release the GIL, so that threads can step them.
    """

    entry_point: Callable[..., gym.Env] | None = None
    settings_class: type[BaseModel] | None = None
    validation: Keys = field(default_factory=dict)
    test: Keys = field(default_factory=dict)
    demonstration: Keys = field(default_factory=dict)
    ranked_by: tuple[str, ...] = ("driving_score", "success", "route_completion", "return")
    measure_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    plots: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    file_keys: tuple[str, ...] = ()
    folder_keys: Mapping[str, str] = field(default_factory=dict)
    machine_keys: tuple[str, ...] = ()
    observation_keys: tuple[str, ...] = ()
    space_keys: tuple[str, ...] = ()
    observation_parts_key: str | None = None
    reward_key: str | None = None
    expert_keys: tuple[str, ...] = ()
    group_by: tuple[str, ...] = ()
    title_keys: tuple[str, ...] = ()
    caption_measures: tuple[str, ...] = ()
    two_player: Keys = field(default_factory=dict)
    single_player: Keys = field(default_factory=dict)
    self_play: bool = False
    recipes_of: str = ""
    legal_actions_key: str | None = None
    requires: frozenset[str] = frozenset()
    max_eval_envs: int = 16
    steps_in_threads: bool = False

    name: str = ""  # its name after --env, which the registry sets
    keys_in_name: Keys = field(default_factory=dict)  # keys that its name implies, as an Atari id does the game
    # For a built-in task's stored runs. Text under any other key needs the user's trust.
    choice_keys: tuple[str, ...] = ()  # keys whose text is one of the task's own names, and so needs no trust
    command_keys: tuple[str, ...] = ()  # keys that hold a command to run
    code_keys: tuple[str, ...] = ()  # those of `choice_keys` that may also name a user's code, as module:name

    def __post_init__(self) -> None:
        """A subclass may give a field as a class attribute, and one name may stand for a tuple of one."""
        overrides = {key: value for cls in reversed(type(self).__mro__) for key, value in vars(cls).items()}
        for each in fields(self):
            value, default = getattr(self, each.name), each.default if each.default_factory is MISSING else {}
            value = overrides.get(each.name, value) if value == default else value
            is_one_name = isinstance(value, str) and isinstance(default, tuple | frozenset)
            object.__setattr__(self, each.name, (value,) if is_one_name else value)

    @property
    def keys(self) -> Collection[str]:
        """The names of the `env.*` keys, if they are declared."""
        return () if self.settings_class is None else self.settings_class.model_fields

    @property
    def defaults(self) -> dict[str, Any]:
        """The values of the `env.*` keys that have a default, as a run stores them."""
        return {} if self.settings_class is None else self.settings_class.model_construct().model_dump(mode="json")

    def make_env(self, settings: Any, render_mode: str | None) -> gym.Env:
        """Make one environment. `settings` is an instance of `settings_class`, or else a dict."""
        if self.entry_point is None:
            raise ValueError(f"The TaskSpec {self.name} has no entry_point. Give it a function that makes the Env.")
        return self.entry_point(**dict(settings), **({"render_mode": render_mode} if render_mode else {}))

    def simulator(self, keys: Keys) -> str:
        """The simulator's short name, which every result carries."""
        return "gymnasium"

    def describe_simulator(self, keys: Keys) -> str:
        """A description of the simulator, which is logged at the start of a run."""
        return "Gymnasium's own"

    def required_extra(self, keys: Keys) -> tuple[str, str] | None:
        """The module that these keys need, and the extra of manege that installs it."""
        return None

    def eval_batch_size(self, keys: Keys) -> int:
        """The most environments that an evaluation with these keys opens at once."""
        return self.max_eval_envs

    def implied_keys(self, changes: Keys) -> Keys:
        """The keys that also change when `changes` are set over those of a stored run or a preset."""
        return {}

    def implied_run_keys(self, given: Sections, inherited: Sections) -> Sections:
        """The keys that also change when a new run's command sets `given` over a recipe's. `given` outranks them."""
        return {}

    def test_keys(self, keys: Keys, validation: Keys) -> Keys:
        """What a test changes in a run that has these `env.*` and `eval_env.*` keys. By default, `test`."""
        return self.test

    def adopted_keys(self, keys: Keys) -> tuple[str, ...]:
        """The observation keys that change what a policy with these `keys` sees, but not its observation space.

        A run takes them from its demonstrations or from `--init-from`, unless the user sets them.
        """
        return ()

    def unused_keys(self, keys: Keys) -> tuple[str, ...]:
        """The observation keys on which none of the parts that `keys` choose depends.

        A learner and a trained expert can share one environment, even if they differ in those.
        """
        return ()

    def idle_keys(self, keys: Keys) -> tuple[str, ...]:
        """The keys whose values change nothing with these `keys`. Policies that are compared may differ in them."""
        return ()

    def observation_part(self, entry: str) -> str:
        """The key in the Dict observation for an entry of the list under `observation_parts_key`."""
        return entry

    def builtin_reward(self, keys: Keys) -> Keys:
        """If `keys` name a user's reward, the changes that give the same episodes under the task's own.

        Policies with different rewards are compared under that one, and demonstrations are recorded under it.
        """
        return {}

    def failure(self, episode: Mapping[str, Any]) -> str | None:
        """The cause, in a word or two, if an episode failed so that it must not be a demonstration.

        `episode` has "length", "return" and, where they are known, "terminated", "success" and the task's measures.
        """
        return None

    def incidents(self, episode: Mapping[str, Any]) -> list[Incident]:
        """The moments that `--clips` films, in an episode as `failure` gets it. By default, the end of one that failed.

        In a task that reports no success, that is the end of each episode that terminated.
        """
        if cause := self.failure(episode):
            return [Incident(cause)]
        if "success" in episode:
            return [] if episode["success"] else [Incident("failure")]
        return [Incident("terminated")] if episode.get("terminated") else []

    def marks(self, episode: Mapping[str, Any]) -> list[Mark]:
        """The places of an episode's incidents, which a report draws on the maps of an environment that `HasMaps`."""
        return []

    def categories(self, episode: Mapping[str, Any]) -> Mapping[str, Sequence[str]]:
        """The names that an episode counts under, by heading. A report gives the scores of each name."""
        return {key: [episode[key]] for key in self.group_by if key in episode}

    def replays_exactly(self, keys: Keys) -> bool:
        """Whether a seed and the same actions give the same episode. If not, `--clips` films episodes as they play."""
        return not self.servers(keys)

    def check_policy(self, algo: Keys) -> None:
        """Refuse the `algo.*` keys with which a built-in algorithm cannot learn this task."""

    def seat_advantage(self, keys: Keys) -> str:
        """A warning if one of two seats has the advantage, or else an empty string."""
        return ""

    def uses_test_split(self, keys: Keys) -> bool:
        """Whether these keys name a part of the test split."""
        return False

    def is_builtin_file(self, name: str) -> bool:
        """Whether this value of one of `file_keys` names something built in, and no file."""
        return False

    def is_reproducible(self, keys: Keys) -> bool:
        """Whether the keys and manege's own code decide the expert's episodes, so that a recording may be cached."""
        return False

    def has_fixed_episodes(self, keys: Keys) -> bool:
        """Whether these keys name a benchmark. Its environments then have `n_fixed_episodes` and `remark`."""
        return False

    def episode_table(self, result: Mapping[str, Any]) -> EpisodeTable | None:
        """A table of the episodes in one result of `run_evaluation`."""
        return None

    def result_tables(self, result: Mapping[str, Any]) -> list[EpisodeTable]:
        """The tables that `evaluate.py` prints for one result, before the summary. By default, `episode_table`."""
        return [table] if (table := self.episode_table(result)) else []

    def breakdowns(self, episodes: Sequence[Mapping[str, Any]], summarise: Summarise) -> dict[str, Any]:
        """Further entries of a result, such as figures for groups of its episodes. They must be plain JSON data.

        For several seeds, `episodes` holds those of all. The rows given to `summarise` must then keep their episode's
        "seed" and "run_seed", or else only each seed's own result gets these entries.
        """
        return {}

    def servers(self, keys: Keys) -> list[str]:
        """The addresses of the servers that hold the environments, one each. See `RunsOnServers`."""
        return []

    def on_servers(self, keys: Keys, which: slice) -> dict[str, Any]:
        """A copy of the keys that names only this slice of their servers."""
        return dict(keys)

    def map_files(self, keys: Keys, change: Callable[[str], str]) -> dict[str, Any]:
        """The keys, with `change` applied to every value that may be a path."""
        files = {key: keys[key] for key in self.file_keys if keys.get(key)}
        return {**keys, **{k: list(map(change, v)) if isinstance(v, list) else change(v) for k, v in files.items()}}


@dataclass(frozen=True, kw_only=True)
class GymnasiumTask(TaskSpec):
    """A Gymnasium id, as `Id` or `module:Id`. Its `env.*` keys are the keywords of `gymnasium.make`."""

    def make_env(self, settings: Any, render_mode: str | None) -> gym.Env:
        module, _, env_id = self.name.rpartition(":")
        if module:
            importlib.import_module(module)  # a worker process has not registered the id yet
        return gym.make(env_id, **settings | ({"render_mode": render_mode} if render_mode else {}))


@runtime_checkable
class MakesBatch(Protocol):
    """A `TaskSpec` whose simulator steps many environments in one call. It needs no `make_env`."""

    def make_batch(self, settings: Any, n_envs: int) -> BatchSimulator:
        """Make the simulator of `n_envs` environments."""


@runtime_checkable
class MakesVectorEnv(Protocol):
    """A `TaskSpec` with a Gymnasium vector environment, in any autoreset mode. It needs no `make_env`."""

    def make_vector_env(self, settings: Any, n_envs: int) -> Any:
        """Make a `gymnasium.vector.VectorEnv` of `n_envs` environments."""


@runtime_checkable
class RunsOnServers(Protocol):
    """A `TaskSpec` whose environments can run on servers. Its key `server` lists their addresses."""

    def server_identity(self, address: str) -> object:
        """A value that is equal for all spellings of one server's address."""

    def server_timeout_s(self, keys: Keys) -> float:
        """The longest time for which a worker may be silent while its server restarts."""

    def restart_server(self, keys: Keys) -> None:
        """Restart a lost server, or wait for it. Raise `SimulatorGone` if it does not come back."""


@runtime_checkable
class ExportsAgent(Protocol):
    """A `TaskSpec` whose benchmark has a runner of its own, for which `evaluate.py --export-agent` writes an agent.

    The agent starts a child process in manege's Python, and relays the runner's episodes to it.
    """

    def export_agent(self, keys: Keys) -> AgentFiles:
        """The agent of a policy that is tested with these keys. Raise `ValueError` if none can serve it."""

    def relayed_episodes(self, settings: Any, link: Link) -> Iterator[tuple[BatchSimulator, Keys]]:
        """In the child, for each episode: a simulator of one environment, and the keys in which the runner's differs.

        The simulator's `step` raises `EpisodeOver` when the next episode begins.
        """


@runtime_checkable
class ShowsFailures(Protocol):
    """A `TaskSpec` whose report has clips of the failures that are lowest in `ranked_by`. It must be able to render."""

    def worst_incident(self, episode: Mapping[str, Any]) -> Incident | None:
        """The one moment to film in an episode of a result, or None if nothing went wrong."""


class HasMaps(Protocol):
    """An environment whose episodes are played on maps. See `TaskSpec.marks`."""

    maps: Mapping[str, Sequence[MapLayer]]  # by name; the lowest layer first


class HasExpert(Protocol):
    """An environment with a scripted expert, which `evaluate.py expert` plays and demonstrations are recorded from."""

    def expert_action(self) -> np.ndarray:
        """The expert's action in the present state."""


class HasState(Protocol):
    """An environment, wrapper, buffer, algorithm or callback whose state a checkpoint keeps."""

    def state_dict(self) -> dict[str, Any] | None:
        """All that the future depends on, as arrays, tensors, numbers, text, lists and dicts."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""


class HasTrace(Protocol):
    """An environment that describes its steps for `evaluate.py --episode`. Either method may be left out."""

    def named_state(self) -> Mapping[str, Any]:
        """The present state as numbers, text, arrays, lists and dicts. The first five values are also printed."""

    def reward_terms(self) -> Mapping[str, float]:
        """The terms that add up to the last reward. A reset since that step must leave them."""


class HasActionMasks(Protocol):
    """An environment in which only some actions are legal."""

    def action_masks(self) -> np.ndarray:
        """A bool for each action, as in sb3-contrib."""


class HasKinds(Protocol):
    """An environment with several kinds of episode, among which a method may choose in training."""

    episode_kinds: Sequence[str]  # their names

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        """Start an episode of the kind `options["kind"]`, if that is given.

        Its success says whether it was passed, unless its last `info` has "kind_passed", a bool or a number up to 1.
        """


class HasRewardFunction(Protocol):
    """An environment whose steps give `info["reward_inputs"]`, so that stored rewards can be computed again."""

    def rewards_of(self, rows: np.ndarray) -> np.ndarray:
        """The rewards, (n,), for (n, k) rows of reward inputs."""


class HasLabels(Protocol):
    """An environment that gives the labels from which a planner's forecaster learns."""

    def labels(self) -> np.ndarray | None:
        """What the forecaster should predict from the present observation."""
