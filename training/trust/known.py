"""The names that a stored run may use with no trust. Whatever is not allowed here needs it.

Nothing here imports a name that it is asked about.
"""

import re

import gymnasium as gym

from ...envs.spec import TaskSpec
from ..common.errors import InputError
from ..registry import PACKAGE, TASK_NAMES, TRUSTED_ENTRY_POINTS, TRUSTED_ID_MODULES, find_task

# Not all of our own package is allowed: in a checkout, runs/ lies inside it.
# Importing any module of these does nothing but define classes, and their algorithms, policies, layers and buffers
# only compute. Their wrappers may write files, so those are allowed one by one.
_LIBRARIES = ("stable_baselines3", "sb3_contrib", f"{PACKAGE}.agents")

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
_WRAPPER_HOMES = ("gymnasium.wrappers", f"{PACKAGE}.wrappers", *_LIBRARIES)
# The keywords of those wrappers that take text, none of which is a path.
WRAPPER_TEXT_KEYWORDS = (
    *("channels_order", "dict_time_key", "dtype", "filter_keys", "info_keywords", "key", "norm_obs_keys", "obs_key"),
    *("padding_type", "pixel_keys", "render_key", "reset_keywords", "stats_key"),
)

# The keywords of Gymnasium's own tasks that take text, and the text that names nothing outside the package.
GYMNASIUM_TEXT_KEYWORDS = {
    **dict.fromkeys(("camera_name", "desc", "main_body", "map_name", "obs_type"), r"\w+"),
    "render_mode": r"rgb_array|depth_array|ansi",  # not human, which opens a window
    "xml_file": r"\w+\.xml",  # with no folder, Gymnasium looks only among its own models
}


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
    return name.isidentifier() or module == PACKAGE or _is_inside(module, (*_LIBRARIES, "torch.nn", "torch.optim"))


def is_wrapper(name: str) -> bool:
    module, attribute = _split(name)
    return attribute in _WRAPPERS and (module in ("", PACKAGE) or _is_inside(module, _WRAPPER_HOMES))


def own_task(name: str) -> TaskSpec | None:
    """The built-in task of this name, if it is one."""
    if ":" in name:
        return None
    try:
        task = find_task(name)
    except InputError:
        return None
    return task if task.name in TASK_NAMES else None


def is_gymnasium_id(name: str) -> bool:
    """One that Gymnasium or a trusted module registers."""
    module, _, env_id = name.rpartition(":")
    if module in TRUSTED_ID_MODULES and env_id not in gym.registry:
        return re.fullmatch(TRUSTED_ID_MODULES[module], env_id) is not None
    entry_point = gym.registry[env_id].entry_point if env_id in gym.registry else None
    return (
        module in ("", *TRUSTED_ID_MODULES)
        and isinstance(entry_point, str)
        and entry_point.startswith(TRUSTED_ENTRY_POINTS)
    )


def _split(name: str) -> tuple[str, str]:
    module, _, attribute = name.replace(":", ".").rpartition(".")
    return module, attribute


def _is_inside(module: str, packages: tuple[str, ...]) -> bool:
    return any(re.fullmatch(rf"{re.escape(package)}(\.[a-zA-Z]\w*)*", module) for package in packages)
