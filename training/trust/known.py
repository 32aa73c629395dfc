"""The names that a stored run may use with no trust. Whatever is not allowed here needs it.

Nothing here imports a name that it is asked about.
"""

import re

import gymnasium as gym

from ..common.errors import InputError
from ..environments import find_environment
from ..environments.kinds import Own

_PACKAGE = __name__.partition(".")[0]  # not all of it is allowed: in a checkout, runs/ lies inside it
# Importing any module of these does nothing but define classes, and their algorithms, policies, layers and buffers
# only compute. Their wrappers may write files, so those are allowed one by one.
_LIBRARIES = ("stable_baselines3", "sb3_contrib", f"{_PACKAGE}.agents")
_ATARI_MODULE = "ale_py"  # registers the games' ids
_ENTRY_POINTS = ("gymnasium.envs.", "ale_py.", "shimmy.atari_env")

_GYMNASIUM_WRAPPERS = """
    AddRenderObservation AtariPreprocessing Autoreset ClipAction ClipReward DelayObservation DiscretizeAction
    DiscretizeObservation DtypeObservation FilterObservation FlattenObservation FrameStack FrameStackObservation
    GrayScaleObservation GrayscaleObservation MaxAndSkipObservation OrderEnforcing PassiveEnvChecker
    PixelObservationWrapper RecordEpisodeStatistics RescaleAction RescaleObservation ReshapeObservation
    ResizeObservation StickyAction TimeAwareObservation TimeLimit
"""
_SB3_WRAPPERS = """
    AtariWrapper ClipRewardEnv EpisodicLifeEnv FireResetEnv MaxAndSkipEnv Monitor NoopResetEnv StickyActionEnv
    TimeFeatureWrapper WarpFrame VecCheckNan VecExtractDictObs VecFrameStack VecMonitor VecNormalize VecTransposeImage
"""
_WRAPPERS = frozenset((*_GYMNASIUM_WRAPPERS.split(), *_SB3_WRAPPERS.split(), "FlattenAction"))
_WRAPPER_HOMES = ("gymnasium.wrappers", f"{_PACKAGE}.wrappers", *_LIBRARIES)
# The keywords of those wrappers that take text, none of which is a path.
WRAPPER_TEXT_KEYWORDS = (
    *("channels_order", "dict_time_key", "dtype", "filter_keys", "info_keywords", "key", "norm_obs_keys", "obs_key"),
    *("padding_type", "pixel_keys", "render_key", "reset_keywords", "stats_key"),
)

# The keys of the built-in tasks whose text is a name that the task looks up in a list of its own.
OWN_TEXT_KEYS = (
    *("difficulty", "game", "mask_rules", "objects", "observation", "observations", "opponent", "reward", "room"),
    *("rules", "scenario", "score", "side", "task", "weather", "world"),
)
# The keywords of Gymnasium's own tasks that take text, and the text that names nothing outside the package.
GYMNASIUM_TEXT_KEYWORDS = {
    **dict.fromkeys(("camera_name", "desc", "main_body", "map_name", "obs_type"), r"\w+"),
    "render_mode": r"rgb_array|depth_array|ansi",  # not human, which opens a window
    "xml_file": r"\w+\.xml",  # with no folder, Gymnasium looks only among its own models
}
_GENERATED_TOWN = re.compile(r"(train|validation|test)(-\d{1,9})?", re.IGNORECASE)


def is_word(text: str) -> bool:
    """A name with no module or folder in it, or a number that is written as text."""
    return re.fullmatch(r"[\w -]*", text) is not None or is_number(text)


def is_number(text: str) -> bool:
    """Such as 2.1, lin_2.5e-4 or auto_0.1."""
    return re.fullmatch(r"([a-z]+_)?(\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?", text, re.IGNORECASE) is not None


def is_class(name: str, key: str) -> bool:
    """An algorithm, a policy, a layer, an optimiser or a buffer, of torch, SB3 or ours. `key` is its setting's name."""
    module, _ = _split(name)
    if key in ("activation_fn", "optimizer_class") and module in ("nn", "optim", "th.nn", "th.optim"):
        return re.fullmatch(r"(th\.)?(nn|optim)[.:]\w+", name) is not None  # shorthand, which is not imported
    # A bare name is looked up among these.
    return name.isidentifier() or module == _PACKAGE or _is_inside(module, (*_LIBRARIES, "torch.nn", "torch.optim"))


def is_wrapper(name: str) -> bool:
    module, attribute = _split(name)
    return attribute in _WRAPPERS and (module in ("", _PACKAGE) or _is_inside(module, _WRAPPER_HOMES))


def is_generated_town(name: str) -> bool:
    return _GENERATED_TOWN.fullmatch(name) is not None


def own_task(name: str) -> Own | None:
    """The built-in task of this name, if it is one."""
    if ":" in name:
        return None
    try:
        environment = find_environment(name)
    except InputError:
        return None
    return environment if isinstance(environment, Own) else None


def is_gymnasium_id(name: str) -> bool:
    """One that Gymnasium or the Arcade Learning Environment registers."""
    module, _, env_id = name.rpartition(":")
    if module == _ATARI_MODULE and env_id not in gym.registry:
        return re.fullmatch(r"(ALE/)?[\w-]+-v\d+", env_id) is not None
    entry_point = gym.registry[env_id].entry_point if env_id in gym.registry else None
    return module in ("", _ATARI_MODULE) and isinstance(entry_point, str) and entry_point.startswith(_ENTRY_POINTS)


def _split(name: str) -> tuple[str, str]:
    module, _, attribute = name.replace(":", ".").rpartition(".")
    return module, attribute


def _is_inside(module: str, packages: tuple[str, ...]) -> bool:
    return any(re.fullmatch(rf"{re.escape(package)}(\.[a-zA-Z]\w*)*", module) for package in packages)
