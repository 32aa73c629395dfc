"""The callbacks that teach a model besides its own loss: GAIL, AIRL and the birdview's GAN."""

import logging
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.preprocessing import is_image_space

from ..agents.demos.store import Demonstrations
from ..agents.methods.gail.callback import GAIL
from ..agents.methods.gail.discriminator import Discriminator
from .algorithms import find_algorithm
from .common.errors import InputError, as_input_error
from .common.seeds import preserved_rng_state
from .config.algo import PPOSettings
from .config.imitation import AIRLSettings, GAILSettings
from .config.run import Settings

log = logging.getLogger(__name__)

GENERATOR_KEYS = ("widths", "projection", "dropout")  # of `algo.gan`; the others are its callback's


def check_callbacks(settings: Settings, model: Any) -> None:
    """What `build_callbacks` would refuse, before minutes are spent on demonstrations."""
    algo = settings.algo
    if hasattr(model, "check_can_learn"):
        with as_input_error(ValueError):
            model.check_can_learn()
        if hasattr(model, "teacher") and not (model.forecaster_steps or settings.run.init_from):
            raise InputError("The forecaster would never be trained. Raise algo.forecaster_steps, or use --init-from.")
        if algo["sampler"] == "learned" and settings.run.steps <= model.forecaster_steps:
            log.warning(
                f"The run ends within algo.forecaster_steps ({model.forecaster_steps:,}), so its sampler stays "
                "untrained. Lower that, or resume with more --steps."
            )
    if "gail_network" in algo:
        with (
            preserved_rng_state(),
            as_input_error(ValueError, lead="algo.gail_network does not suit these observations: "),
        ):
            Discriminator(model.observation_space, model.action_space, **algo["gail_network"])
    if find_algorithm(settings.algorithm).settings is AIRLSettings and (
        not isinstance(model.observation_space, spaces.Box) or is_image_space(model.observation_space)
    ):
        raise InputError("imitation's AIRL takes flat observations only. For others, choose ppo_gail.")
    if (gan := algo.get("gan")) is not None:
        with as_input_error(ValueError, lead="algo.gan.critic_widths do not suit these observations: "):
            model.policy.generator.layout.bottom_size(gan["critic_widths"])
        if not (gan["pretraining_epochs"] or (gan["until"] and "n_steps" in algo) or settings.run.init_from):
            raise InputError(
                "The generator would never be trained. Raise algo.gan.pretraining_epochs, or use --init-from."
            )


def build_callbacks(settings: Settings, model: Any, demonstrations: Demonstrations | None) -> dict[str, BaseCallback]:
    """What teaches the model besides its own loss, by the names under which a checkpoint keeps them."""
    callbacks = {} if demonstrations is None else _imitation(settings, model, demonstrations)
    if (gan := settings.algo.get("gan")) is not None:
        from ..agents.tasks.driving.gan import BirdviewGAN

        keywords = {key: value for key, value in gan.items() if key not in GENERATOR_KEYS}
        callbacks["gan"] = BirdviewGAN(model, demonstrations, **keywords)
    return callbacks


def _imitation(settings: Settings, model: Any, demonstrations: Demonstrations) -> dict[str, BaseCallback]:
    model.demonstrations = demonstrations
    kind, keys = find_algorithm(settings.algorithm).settings, teacher_keys(settings)
    if kind is GAILSettings:
        return {"gail": GAIL(model, demonstrations, **{key.removeprefix("gail_"): settings.algo[key] for key in keys})}
    if kind is AIRLSettings:
        from ..agents.methods.airl.callback import AIRL

        with as_input_error(ValueError):
            return {
                "airl": AIRL(model, demonstrations, **{key.removeprefix("airl_"): settings.algo[key] for key in keys})
            }
    return {}


def teacher_keys(settings: Settings) -> set[str]:
    """The keys that an algorithm adds to PPO's. They are its callback's, not its model's."""
    kind = find_algorithm(settings.algorithm).settings
    return kind.model_fields.keys() - PPOSettings.model_fields if kind and issubclass(kind, PPOSettings) else set()
