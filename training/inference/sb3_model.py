"""Load an SB3 `.zip` as an `Agent`. The format holds pickles, so this runs whatever code its author put there."""

import json
import logging
import pickle
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.save_util import json_to_data
from stable_baselines3.common.vec_env import VecNormalize

from ...agents.common import internals
from ..common.errors import InputError
from ..common.machine import find_device
from ..common.plugins import import_class, import_module
from ..common.seeds import preserved_rng_state
from ..config.run import class_entries
from ..config.zoo import require_zoo_wrappers
from ..registry import ZIP_LOADERS, find_task
from ..trust.check import require_trust_flag
from .agent import Agent
from .zoo_folder import ZooSettings, own_statistics, read_zoo_settings, shared_statistics

log = logging.getLogger(__name__)

# What only training needs is not unpickled: a schedule is a function, which another version of Python cannot read, and
# a buffer may need an environment, or more memory than there is.
_FOR_ACTING: dict[str, Any] = {
    **dict.fromkeys(("learning_rate", "clip_range", "delta_std"), 0.0),
    **dict.fromkeys(("lr_schedule", "exploration_schedule", "delta_std_schedule", "clip_range_vf", "seed")),
    **dict.fromkeys(("rollout_buffer_class", "replay_buffer_class", "action_noise")),
    **dict.fromkeys(("n_envs", "n_steps", "buffer_size"), 1),
    "optimize_memory_usage": False,
}
_OWN_LOADER = "To load it in your own way, name a function that returns it, as module:Name."


def load_zip(path: Path, name: str, device: str = "cpu") -> Agent:
    """The global RNG state is left as it was."""
    require_trust_flag(f"{name} is an SB3 model, and so holds pickles, which can run any code as they load.")
    zoo = read_zoo_settings(path)
    for package in zoo.packages:
        import_module(package)
    model = _unpickled(partial(_load_model, path, device), path)
    # `model.predict` may add random actions for exploration, which a run's policy does not take either.
    agent = Agent(name, model.policy, True, env_keys=zoo.env_keys, normaliser=_normaliser(path, zoo, model))
    agent = agent.changed(zoo.input_keys)
    require_zoo_wrappers([*agent.wrappers.env_wrappers, *agent.wrappers.vec_env_wrappers])
    agent.environment = zoo.environment
    if zoo.environment is not None:
        wrappers = [wrapper for wrapper, _ in class_entries(agent.wrappers.env_wrappers)]
        with suppress(InputError):  # the command may name another task, such as a newer version of this one
            agent.environment = find_task(zoo.environment, wrappers=wrappers, is_zoo=True).name
    return agent


def _load_model(path: Path, device: str) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            entry = json.loads(archive.read("data"))["policy_class"]
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError):
        raise InputError(f"{path} is damaged, or not a model that SB3 saved. Give one from model.save().") from None
    with warnings.catch_warnings(), preserved_rng_state(seed=0):  # the seed is for gSDE's noise
        warnings.simplefilter("ignore")  # SB3's advice on training
        # SB3 would go on without the policy's class or keywords, and then fail with no hint of the cause.
        warnings.filterwarnings("error", "Could not deserialize object (policy_|observation_space|action_space)")
        kind = json_to_data(json.dumps({"policy_class": entry}))["policy_class"]
        loaders: Iterator[Any] = (import_class(name, BaseAlgorithm) for name in ZIP_LOADERS)
        loader = next((each for each in loaders if issubclass(kind, tuple(each.policy_aliases.values()))), None)
        if hasattr(kind, "loaded_by"):  # one from --export, whose policy extends none of SB3's
            loader = import_class(kind.loaded_by, BaseAlgorithm)
        if loader is None:
            raise InputError(f"{path} holds a {kind.__name__}, which is no policy of SB3 or sb3-contrib. {_OWN_LOADER}")
        replaced: dict[str, Any] = _FOR_ACTING | {"rollout_buffer_kwargs": {}, "replay_buffer_kwargs": {}}
        return loader.load(path, device=find_device(device), custom_objects=replaced)


def _unpickled(load: Callable[[], Any], path: Path) -> Any:
    """A pickle may name the user's modules. They are looked for in the working folder too, as `module:Name` is."""
    imported = set()
    while True:
        try:
            return load()
        except InputError:
            raise
        except ModuleNotFoundError as error:
            if error.name is None or error.name in imported:
                raise
            imported.add(error.name)
            try:
                import_module(error.name)
            except InputError as missing:
                raise InputError(f"{path} needs code that is not here. {missing}") from None
        except Exception as error:  # a pickle can raise anything
            raise InputError(
                f"{path} cannot be loaded ({type(error).__name__}: {error}). It may be damaged, or come from other "
                f"versions of Python, Gymnasium or SB3. {_OWN_LOADER}"
            ) from error


def _normaliser(path: Path, zoo: ZooSettings, model: Any) -> VecNormalize | None:
    if getattr(model.policy, "normalises_itself", False):  # as one from --export does
        return None
    # Only an on-policy model that has taken a step shows whether it had a VecNormalize.
    is_known = isinstance(model, OnPolicyAlgorithm) and internals.last_observation(model) is not None
    had_one = internals.last_original_observation(model) is not None if is_known else None
    belongs_to_another = had_one is False and len(list(path.parent.glob("*.zip"))) > 1
    file = own_statistics(path)
    if file is None and zoo.normalises is not False and not belongs_to_another:
        file = shared_statistics(path, zoo)
    if file is None:
        if zoo.folder is not None and zoo.normalises:
            raise InputError(
                f"{path} was trained on normalised observations, and {zoo.folder / 'vecnormalize.pkl'} is missing. "
                "Copy it there."
            )
        if had_one and zoo.folder is None:
            log.warning(
                f"{path} was trained with VecNormalize, and no statistics lie beside it. Unless only rewards were "
                f"normalised, it will play badly: save them as {path.with_name('vecnormalize.pkl')}."
            )
        return None
    normaliser = _unpickled(lambda: pickle.loads(file.read_bytes()), file)
    if not isinstance(normaliser, VecNormalize):
        raise InputError(f"{file} holds a {type(normaliser).__name__}. Write it with VecNormalize.save(), or move it.")
    log.info(f"{path} takes its VecNormalize statistics from {file}.")
    return normaliser
