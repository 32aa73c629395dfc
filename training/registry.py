"""Every built-in task, algorithm and method, and the lookup of these and of a user's own.

`import manege` imports this module, so a spec is imported only when it is looked up.
"""

import copy
import importlib.util
import sys
from collections.abc import Collection, Iterable
from dataclasses import fields, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from .common.errors import InputError, did_you_mean
from .common.plugins import import_class, import_module, require_extra

if TYPE_CHECKING:
    from ..agents.spec import AlgorithmSpec, Method
    from ..envs.spec import TaskSpec

_TASKS = {  # by the name in its Gymnasium id
    "Carla": "envs.driving.spec:CARLA",
    "Drone": "envs.drone.spec:DRONE",
    "DouDizhu": "envs.doudizhu.spec:DOUDIZHU",
    "Football": "envs.football.spec:FOOTBALL",
    "Atari": "envs.atari.spec:ATARI",
    "Leo": "envs.leo.spec:LEO",
    **dict.fromkeys(("Hopper", "Walker2d", "HalfCheetah"), "envs.leo.spec:GYMNASIUM_ROBOT"),
}
_ALGORITHMS = {
    "ppo": "agents.algorithms.ppo.spec:PPO",
    "bc": "agents.algorithms.bc.spec:BC",
    "recurrent_ppo": "agents.algorithms.recurrent.spec:RECURRENT_PPO",
    "ddpg_curriculum": "agents.algorithms.ddpg.spec:DDPG",
    "mpc": "agents.algorithms.mpc.spec:MPC",
    "ba3c": "agents.algorithms.ba3c.spec:BA3C",
    "dmc": "agents.algorithms.dmc.spec:DMC",
    "combination_q": "agents.algorithms.combination_q.spec:COMBINATION_Q",
    "ars": "agents.algorithms.ars.spec:ARS",
    **{
        name: f"agents.algorithms.sb3.spec:{name.upper()}"
        for name in ("a2c", "ddpg", "dqn", "sac", "td3", "crossq", "qrdqn", "tqc", "trpo", "maskable_ppo")
    },
}
_METHODS = (  # in the order in which their callbacks run
    "agents.methods.gail.method:GAILMethod",
    "agents.methods.airl.method:AIRLMethod",
    "agents.methods.dagger.method:DAggerMethod",
    "agents.tasks.driving.method:BirdviewGANMethod",
    "agents.methods.curriculum.method:CurriculumMethod",
    "agents.methods.focus.method:FocusMethod",
    "agents.methods.selfplay.method:SelfPlayMethod",
    "agents.tasks.driving.guidance_method:GuidanceMethod",
)
COMBINATIONS = {  # an algorithm with a method, under a name that has recipes of its own
    "ppo_gail": ("ppo", "gail"),
    "sac_gail": ("sac", "gail"),
    "td3_gail": ("td3", "gail"),
    "airl": ("ppo", "airl"),
    "dagger": ("bc", "dagger"),
}
_OTHER_NAMES = {"ppo_lstm": "recurrent_ppo", "ppo_mask": "maskable_ppo"}  # rl-zoo3's and sb3-contrib's
# An SB3 .zip names its policy's class, and not its algorithm. Those that share a policy, as PPO, A2C and TRPO do, load
# each other's files. An algorithm comes before any whose policy its own extends.
ZIP_LOADERS = (
    *(f"sb3_contrib:{name}" for name in ("RecurrentPPO", "MaskablePPO", "QRDQN", "TQC", "CrossQ", "ARS")),
    *(f"stable_baselines3:{name}" for name in ("PPO", "DQN", "SAC", "TD3")),
)

PACKAGE = __name__.partition(".")[0]
GYM_IDS = {name.lower(): f"manege/{name}-v0" for name in _TASKS}
TASK_NAMES = tuple(GYM_IDS)
ALGORITHM_NAMES = (*COMBINATIONS, *_ALGORITHMS)
EXAMPLE_ALGORITHM, EXAMPLE_TASK, DEFAULT_ALGORITHM = (
    "ppo_gail",
    "carla",
    "ppo",
)  # for messages, and tasks with no recipe

# The keywords whose value is a class: its base, and the modules in which a bare name is looked up.
CLASS_KEYWORDS = {
    "activation_fn": ("torch.nn:Module", ["torch.nn"]),
    "optimizer_class": (
        "torch.optim:Optimizer",
        ["torch.optim", "stable_baselines3.common.sb2_compat.rmsprop_tf_like", f"{PACKAGE}.agents.common.soap"],
    ),
    "features_extractor_class": (
        "stable_baselines3.common.torch_layers:BaseFeaturesExtractor",
        [
            f"{PACKAGE}.agents.networks",
            "stable_baselines3.common.torch_layers",
            f"{PACKAGE}.agents.tasks.driving.objects",
            f"{PACKAGE}.agents.tasks.driving.birdview",
            f"{PACKAGE}.agents.tasks.football.networks",
            f"{PACKAGE}.agents.algorithms.ba3c.networks",
        ],
    ),
    "replay_buffer_class": (
        "stable_baselines3.common.buffers:BaseBuffer",
        ["stable_baselines3", "stable_baselines3.common.buffers"],
    ),
    "rollout_buffer_class": ("stable_baselines3.common.buffers:BaseBuffer", ["stable_baselines3.common.buffers"]),
    "problem_class": (f"{PACKAGE}:ControlProblem", [f"{PACKAGE}.agents.tasks.drone.problem"]),
    "forecaster_class": (f"{PACKAGE}:Forecaster", [f"{PACKAGE}.agents.tasks.drone.forecasters"]),
}

_ALE = "ale_py"  # importing it registers the Atari games with Gymnasium
# Modules whose Gymnasium ids need no trust, each with the pattern of those ids and of their entry points.
TRUSTED_ID_MODULES = {_ALE: r"(ALE/)?[\w-]+-v\d+"}
TRUSTED_ENTRY_POINTS = ("gymnasium.envs.", f"{_ALE}.", "shimmy.atari_env")


def register_with_gymnasium() -> None:
    for name, gym_id in GYM_IDS.items():
        if gym_id not in gym.registry:
            vector = f"{PACKAGE}:make_vector_env"
            gym.register(gym_id, f"{PACKAGE}:make_env", vector_entry_point=vector, kwargs={"name": name})


def _builtin(target: str) -> Any:
    module, _, name = target.partition(":")
    return getattr(importlib.import_module(f"{PACKAGE}.{module}"), name)


@cache
def builtin_task(name: str) -> "TaskSpec":
    return replace(_builtin(next(target for key, target in _TASKS.items() if key.lower() == name)), name=name)


def find_task(name: str, like: str = "", wrappers: Iterable[str] = (), is_zoo: bool = False) -> "TaskSpec":
    """The spec of a built-in task, of a Gymnasium id, of a PettingZoo game, or of a user's `module:NAME`.

    An Atari id means our own `atari` task, which prepares its frames. It means the bare emulator in three cases:

    :param like: the task of the run in hand, if that is a bare emulator.
    :param wrappers: the classes in `algo.env_wrapper`, if one of them prepares frames.
    :param is_zoo: the settings come from an rl-zoo3 file.
    """
    from ..envs.atari.settings import keys_in_id
    from ..envs.pettingzoo.names import asks_for_own_game
    from ..envs.spec import GymnasiumTask, TaskSpec

    if asks_for_own_game(name.strip()):
        return _pettingzoos_game(name.strip())
    wraps_frames = any(
        "atari_wrappers" in each or each.endswith(("AtariWrapper", "AtariPreprocessing")) for each in wrappers
    )
    if like.startswith(f"{_ALE}:") or wraps_frames or is_zoo:
        name = _bare_atari_id(name) or name
    module, colon, env_id = name.strip().rpartition(":")
    if module and isinstance(spec := getattr(import_module(module), env_id, None), TaskSpec):
        return _users_spec(spec, name=f"{module}:{env_id}")
    builtin = next((each for each in GYM_IDS if env_id.lower() in (each, GYM_IDS[each].lower())), None)
    if builtin == "atari" and wraps_frames:
        raise InputError(
            f"--env {name} prepares its own frames, so they cannot go through an Atari wrapper too. "
            "Name the game by its Gymnasium id, as in --env PongNoFrameskip-v4."
        )
    if builtin:
        return builtin_task(builtin)
    if not module and (keys := keys_in_id(env_id)):
        return replace(builtin_task("atari"), keys_in_name=keys)
    if game := _bare_atari_id(name):  # such as Pong-v4
        return GymnasiumTask(name=game)
    matches = [env_id] if env_id in gym.registry else [each for each in gym.registry if each.lower() == env_id.lower()]
    if matches:
        return _gymnasium_task(module + colon + matches[0])
    if task := _vector_or_game(module, env_id):
        return task
    specs = [key for key, value in vars(import_module(module)).items() if isinstance(value, TaskSpec)] if module else []
    raise InputError(
        f"There is no environment {env_id!r}. {did_you_mean(env_id, [*specs, *TASK_NAMES, *gym.registry])}"
        f"Choose {', '.join(TASK_NAMES)}, a Gymnasium id or a PettingZoo game; module:Id imports the module that "
        "registers it, and module:NAME takes from it a TaskSpec, or a class or function that makes a VectorEnv "
        "or a game."
    )


def _gymnasium_task(name: str) -> "TaskSpec":
    """An id with both entry points is stepped singly, since only single environments resume exactly."""
    from ..envs.gym_vector import VectorTask, make_registered
    from ..envs.spec import GymnasiumTask

    if gym.registry[name.rpartition(":")[2]].entry_point is None:
        return VectorTask(name=name, make_vector=partial(make_registered, name))
    return GymnasiumTask(name=name)


def _pettingzoos_game(name: str) -> "TaskSpec":
    from ..envs.pettingzoo import names

    require_extra(names.PACKAGE, names.PACKAGE, f"--env {name}")
    if (task := names.find_own_game(name)) is None:
        raise InputError(
            f"{name} is not one of PettingZoo's games. {names.suggestion(name)} Name a game of your own as module:Name."
        )
    return task


def _vector_or_game(module: str, name: str) -> "TaskSpec | None":
    """What `module:name` makes, or else the PettingZoo game of that id or module."""
    from ..envs.gym_vector import VectorTask, can_make_vector
    from ..envs.pettingzoo import names
    from ..envs.pettingzoo.spec import GameTask

    if not module and "." in name and all(part.isidentifier() for part in name.removesuffix(".py").split(".")):
        module, name = name, names.maker_in(import_module(name)) or ""
    value: Any = getattr(import_module(module), name, None) if module else None
    if can_make_vector(value):
        return VectorTask(name=f"{module}:{name}", make_vector=value)
    if names.can_make_game(value):
        return GameTask(name=f"{module}:{name}", make_game=value)
    if isinstance(value, gym.vector.VectorEnv) or hasattr(value, "possible_agents"):
        raise InputError(
            f"{module}:{name} is already made, and a run makes several. Name its class, or a function that makes it."
        )
    if names.PACKAGE not in sys.modules and (module or importlib.util.find_spec(names.PACKAGE) is None):
        return None
    return (None if module else names.find_own_game(name)) or names.find_registered_game(module, name)


def task_id(name: str) -> str:
    """What two names of one task have in common: the id without its module, unless every game's module has that id."""
    from ..envs.pettingzoo.names import MAKERS

    return name if (last := name.rpartition(":")[2]) in MAKERS else last


def world_id(name: str) -> str:
    """As `task_id`, but strict: a Gymnasium id is one task in any module, while `a:Maze` and `b:Maze` may be two."""
    return name if (last := name.rpartition(":")[2]).isidentifier() else last


def is_library_game(name: str) -> bool:
    """Whether a stored name is that of a game that PettingZoo itself registers."""
    from ..envs.pettingzoo.names import is_own_name

    return is_own_name(name)


def zoo_group(name: str) -> str:
    """The entry of an rl-zoo3 file that serves a task with none of its own."""
    return "atari" if _bare_atari_id(name) else "default"


def _bare_atari_id(name: str) -> str | None:
    """`module:ID`, if the name is one of Gymnasium's Atari ids."""
    from ..envs.atari.settings import keys_in_id

    module, _, env_id = name.strip().rpartition(":")
    if not module and keys_in_id(env_id):
        require_extra(_ALE, "atari", f"--env {name}")
    if module:
        import_module(module)
    elif env_id not in gym.registry and importlib.util.find_spec(_ALE):
        import_module(_ALE)
    games = (known for known, spec in gym.registry.items() if "AtariEnv" in str(spec.entry_point))
    return next((f"{module or _ALE}:{known}" for known in games if known.lower() == env_id.lower()), None)


def find_algorithm(name: str, switched_on: Collection[str] = ()) -> "AlgorithmSpec":
    """The spec of a built-in algorithm, or of a user's `module:Name`, which is a spec or an SB3 algorithm.

    :param switched_on: the methods that the user turns on. With one of them, the algorithm may have another name.
    """
    if ":" in name:
        return _users_algorithm(name)
    by_letters = {each.replace("_", ""): _OTHER_NAMES.get(each, each) for each in (*ALGORITHM_NAMES, *_OTHER_NAMES)}
    spelled = by_letters.get(name.strip().lower().replace("-", "").replace("_", ""))
    if spelled is None:
        raise InputError(
            f"There is no algorithm {name!r}. {did_you_mean(name, ALGORITHM_NAMES)}"
            f"Choose from {', '.join(ALGORITHM_NAMES)}, or name your own as module:Class."
        )
    for combination, (base, method) in COMBINATIONS.items():
        if combination == spelled or (base == spelled and method in switched_on):
            return replace(_builtin(_ALGORITHMS[base]), name=combination, methods=(method,))
    return replace(_builtin(_ALGORITHMS[spelled]), name=spelled)


def algorithms_with(*capabilities: str) -> list[str]:
    """The built-in algorithms that have any of these capabilities."""
    return [name for name in _ALGORITHMS if set(capabilities) & set(find_algorithm(name).capabilities)]


def model_class(algorithm: "AlgorithmSpec") -> Any:
    from stable_baselines3.common.base_class import BaseAlgorithm

    target = algorithm.model_class
    if isinstance(target, str):
        return import_class(target, BaseAlgorithm)
    if not (isinstance(target, type) and issubclass(target, BaseAlgorithm)):
        raise InputError(f"The model_class of {algorithm.name} is {target!r}. Give a subclass of SB3's BaseAlgorithm.")
    return target


def _users_algorithm(name: str) -> "AlgorithmSpec":
    from ..agents.spec import AlgorithmSpec

    module, _, attribute = name.rpartition(":")
    if not isinstance(spec := getattr(import_module(module), attribute, None), AlgorithmSpec):
        return replace(_inherited_spec(model_class(AlgorithmSpec(name=name, model_class=name))), name=name)
    spec = _users_spec(spec, name=name)
    _check_capabilities(spec.capabilities, name)
    inherited = _inherited_spec(model_class(spec))
    # Where the spec says nothing, the algorithm that its class extends decides: fields, and for a plain spec hooks too.
    unset = [each.name for each in fields(AlgorithmSpec) if getattr(spec, each.name) in (each.default, {}, set())]
    values = vars(spec) | {key: getattr(inherited, key) for key in unset}
    return _users_spec(inherited if type(spec) is AlgorithmSpec else spec, **values)


def _users_spec(spec: Any, **changes: Any) -> Any:
    """A changed copy. `dataclasses.replace` would fail on a subclass with a constructor of its own."""
    spec = copy.copy(spec)
    vars(spec).update(changes)
    _check_settings_class(spec)
    return spec


def _check_settings_class(owner: Any) -> None:
    from pydantic import BaseModel

    if (kind := owner.settings_class) is not None and not (isinstance(kind, type) and issubclass(kind, BaseModel)):
        raise InputError(f"The settings_class of {owner.name} is {kind!r}. Give a subclass of pydantic.BaseModel.")


def _inherited_spec(users_class: type) -> "AlgorithmSpec":
    """The spec of the nearest built-in algorithm that a class extends. Its own update may not suit several ranks."""
    from ..agents.spec import OFF_POLICY, ON_POLICY, AlgorithmSpec

    by_base = {"OnPolicyAlgorithm": ON_POLICY | {"log_probs"}, "OffPolicyAlgorithm": OFF_POLICY, "ARS": {"export"}}
    for ancestor in users_class.__mro__:
        for spec in map(_builtin, _ALGORITHMS.values()):
            module, _, name = spec.model_class.partition(":")
            if ancestor.__name__ == name and ancestor.__module__.startswith(module):
                capabilities = set(spec.capabilities) - {"data_parallel"}
                own: dict[str, Any] = {"settings_class": None, "acting_keys": (), "sb3_defaults": {}}
                return replace(spec, model_class=users_class, capabilities=capabilities, **own)
        if ancestor.__name__ in by_base:
            return AlgorithmSpec(model_class=users_class, capabilities=by_base[ancestor.__name__])
    return AlgorithmSpec(model_class=users_class, capabilities={"step_callbacks", "export"})


def builtin_methods() -> list[type["Method"]]:
    return [_builtin(target) for target in _METHODS]


def find_methods(names: Iterable[str]) -> list[type["Method"]]:
    """The built-in methods, and after them the user's own, which are named `module:Class`."""
    from ..agents.spec import Method

    methods = builtin_methods()
    for name in names:
        if any(name.strip().lower() == each.name for each in methods):
            raise InputError(f"algo.methods names classes of your own. Turn {name} on with algo.{name}=true.")
        method: Any = import_class(name, Method)
        if any(method.name == other.name for other in methods):
            raise InputError(f"Two methods are called {method.name!r}. List {name} once, or give it another name.")
        _check_capabilities([*method.requires, *method.requires_one_of], name)
        _check_settings_class(method)
        methods.append(method)
    return methods


def _check_capabilities(capabilities: Collection[str], owner: str) -> None:
    from ..agents.spec import CAPABILITIES

    for capability in capabilities:
        if capability not in CAPABILITIES:
            raise InputError(
                f"{owner} names the capability {capability!r}, which does not exist. "
                f"{did_you_mean(capability, CAPABILITIES)}Give a tuple of these: {', '.join(CAPABILITIES)}."
            )
