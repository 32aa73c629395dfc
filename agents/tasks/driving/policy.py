"""A policy that generates a birdview from its cameras, and never sees the true one."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import MultiInputActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from ....envs.driving.settings import OBSERVATIONS
from ...common.beta import BETA_FORMS, BetaPolicy
from ...common.spaces import members
from .networks import Generator

GENERATED = "generated_birdview"  # the rollout buffer's key for the birdviews that the policy acted on


class CameraPolicy(MultiInputActorCriticPolicy):
    """An actor-critic policy that drives by a birdview which it generates from its cameras.

    The policy's loss does not train the generator, which stays in eval mode. `BirdviewGAN` trains it.

    :param generator: keywords of `Generator`.
    """

    trained_separately = ("generator",)  # a curriculum keeps these modules when it reinitialises the policy

    def __init__(
        self, observation_space: spaces.Dict, *args: Any, generator: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        network = Generator(observation_space, **(generator or {}))
        super().__init__(observation_space, *args, **kwargs)
        self.generator, self._generator_keywords = network.eval(), generator
        self.needed_keys = [key for key in observation_space.spaces if key != "birdview"]
        self.last_generated = th.empty(0)  # the uint8 birdviews that were generated last
        self.last_in_rollout = th.empty(0)  # those of the last `forward`, which evaluations do not call

    @property
    def _direct_keys(self) -> list[str]:
        """The parts that the policy reads as they are: the car's state, and a user's own observations."""
        return [key for key in members(self.observation_space) if key == "state" or key not in OBSERVATIONS]

    def make_features_extractor(self) -> BaseFeaturesExtractor:
        parts = members(self.observation_space)
        inputs = spaces.Dict({key: parts[key] for key in ("birdview", *self._direct_keys)})
        return self.features_extractor_class(inputs, **self.features_extractor_kwargs)

    @th.no_grad()
    def generate(self, observations: dict[str, th.Tensor]) -> th.Tensor:
        return as_pixels(self.generator(self.generator.condition(observations)))

    def _policy_inputs(self, observations: Any) -> dict[str, th.Tensor]:
        direct = {key: observations[key] for key in self._direct_keys}
        if GENERATED in observations:
            return {"birdview": observations[GENERATED]} | direct
        birdview = self.generate(observations)
        if not th.compiler.is_compiling():
            self.last_generated = birdview
        return {"birdview": birdview} | direct

    def forward(self, obs: Any, deterministic: bool = False) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        inputs = self._policy_inputs(obs)
        self.last_in_rollout = inputs["birdview"]
        return super().forward(inputs, deterministic)  # type: ignore[arg-type]

    def evaluate_actions(self, obs: Any, actions: th.Tensor) -> tuple[th.Tensor, th.Tensor, th.Tensor | None]:
        return super().evaluate_actions(self._policy_inputs(obs), actions)

    def get_distribution(self, obs: Any) -> Distribution:
        return super().get_distribution(self._policy_inputs(obs))

    def predict_values(self, obs: Any) -> th.Tensor:
        return super().predict_values(self._policy_inputs(obs))

    def train(self, mode: bool = True) -> "CameraPolicy":
        super().train(mode)
        self.generator.eval()
        return self

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"generator": self._generator_keywords}

    def ratios(self, observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The intersection and union of the generated and true birdviews, for the batch that it has just acted on."""
        from .losses import overlap_counts  # imported here, so that an exported policy loads without manege

        counts = overlap_counts(self.last_generated.cpu(), th.as_tensor(observations["birdview"]))
        return {name: values.numpy() for name, values in counts.items()}

    def illustrate(self, picture: np.ndarray, observation: dict[str, np.ndarray]) -> np.ndarray:
        """The environment's picture, with the birdview that it generates."""
        from ....envs.driving.observation.video_frame import with_generated_birdview

        birdview = self.generate(self.obs_to_tensor(observation)[0])  # type: ignore[arg-type]
        return with_generated_birdview(picture, birdview[0].cpu().numpy())


class BetaCameraPolicy(BetaPolicy, CameraPolicy):
    pass


BETA_FORMS[CameraPolicy] = BetaCameraPolicy


def as_pixels(output: th.Tensor) -> th.Tensor:
    """Convert the generator's output to uint8."""
    return (output.clamp(-1, 1) * 127.5 + 128).to(th.uint8)
