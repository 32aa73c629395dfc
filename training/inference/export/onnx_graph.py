"""Export as ONNX. The graph maps a batch of raw observations, of any size, to deterministic actions."""

import io
import logging
import warnings
from typing import Any

import numpy as np
import onnx
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import VecFrameStack, unwrap_vec_wrapper
from torch import nn

from ....agents.common import internals
from ....agents.common.internals import distributions_unchecked
from ....agents.common.lstm_step import lstm_step
from ....agents.common.model_spaces import space_map_of
from ....agents.common.spaces import from_parts, members
from ....wrappers.masks import choice_counts, has_action_masks
from ..policy import Policy


class _Actor(nn.Module):
    """The module to trace. It takes the observation's parts, then any `action_masks`, then an LSTM's two states."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.network: Any = policy.model.policy
        stacked = unwrap_vec_wrapper(policy.model.env, VecFrameStack)
        self.parts = {key: members((stacked or policy).observation_space)[key] for key in policy.needed_keys}
        self.moments, self.space_map = policy.observation_moments(), space_map_of(policy.model)
        self.lstm: nn.LSTM | None = getattr(self.network, "lstm_actor", None)
        self.takes_masks, self.is_mask_aware = policy.takes_masks, policy.is_mask_aware
        self.mask_part, self.choice_counts = policy.mask_part, choice_counts(policy.action_space)
        # For a network that knows no masks, the graph replaces masked actions. With no such input, all are legal.
        has_separate_masks = self.mask_part is None and has_action_masks(policy.model.env)
        self.has_optional_masks = has_separate_masks and not self.is_mask_aware
        self.has_mask_input = self.has_optional_masks or (self.takes_masks and self.mask_part is None)

    def examples(self) -> dict[str, th.Tensor]:
        """Return a batch of two for each input, by name."""
        inputs = {key or "observation": np.zeros((2, *(s.shape or ())), s.dtype) for key, s in self.parts.items()}
        if self.has_mask_input:
            inputs["action_masks"] = np.ones((2, sum(self.choice_counts)), bool)
        if self.lstm is not None:
            shape = 2, self.lstm.num_layers, self.lstm.hidden_size
            inputs |= {name: np.zeros(shape, np.float32) for name in ("hidden", "cell")}
        return {name: th.from_numpy(array) for name, array in inputs.items()}

    def forward(self, inputs: list[th.Tensor]) -> tuple[th.Tensor, ...]:
        parts, masks = dict(zip(self.parts, inputs)), None
        if self.has_mask_input:
            masks = inputs[len(parts)]
        elif self.mask_part is not None and (self.takes_masks or not self.is_mask_aware):
            masks = parts[self.mask_part].flatten(1)[:, -sum(self.choice_counts) :] != 0  # the newest of stacked frames
        observation = from_parts({key: self._preprocess(key, part) for key, part in parts.items()})
        actions, *states = self._most_likely(observation, masks, inputs[-2:])
        space = self.network.action_space
        actions = actions.reshape(-1, *space.shape)
        if isinstance(space, spaces.Box):
            low, high = (th.tensor(bound, dtype=th.float32) for bound in (space.low, space.high))
            is_squashed = self.network.squash_output
            actions = low + (actions + 1) / 2 * (high - low) if is_squashed else th.max(th.min(actions, high), low)
        if masks is not None and not self.is_mask_aware:
            actions = _next_legal(actions, masks, self.choice_counts)
        if self.space_map is not None and self.space_map.maps_actions:
            actions = _for_task(actions, self.space_map.task_actions)
        return actions, *states

    def _most_likely(self, observation: Any, masks: th.Tensor | None, lstm_states: list[th.Tensor]) -> list[th.Tensor]:
        """Return the network's most likely action, followed by an LSTM's next states."""
        network, states = self.network, list[th.Tensor]()
        if hasattr(network, "exported_step"):  # a recurrent network that is not built as sb3-contrib's
            return network.exported_step(observation, *lstm_states)
        if self.lstm is None and not self.takes_masks:
            return [internals.deterministic_actions(network, observation)]
        features = network.extract_features(observation)
        features = features if network.share_features_extractor else features[0]
        if self.lstm is not None:
            outputs, *states = lstm_step(self.lstm, features, *lstm_states)
            features = th.cat([features, outputs], dim=1) if getattr(self.lstm, "passes_inputs", False) else outputs
        latent = network.mlp_extractor.forward_actor(features)
        if hasattr(network, "distribution_of"):
            legal = masks if self.takes_masks else network.legal_actions(observation)
            return [network.distribution_of(latent, legal).mode(), *states]
        if masks is None:
            return [internals.action_distribution(network, latent).get_actions(deterministic=True), *states]
        logits = network.action_net(latent).masked_fill(~masks, th.finfo(latent.dtype).min)
        return [th.stack([part.argmax(dim=1) for part in logits.split(self.choice_counts, dim=1)], dim=1), *states]

    def _preprocess(self, key: str, part: th.Tensor) -> th.Tensor:
        space = self.parts[key]
        if isinstance(space, spaces.Box) and space.shape == ():
            part = part.reshape(-1, 1)
        elif self.space_map is not None and key in self.space_map.mapped_parts and not isinstance(space, spaces.Box):
            from_zero = part.long() - th.tensor(space.start).long()  # type: ignore[attr-defined]
            return from_zero.flatten(1) if space.shape else from_zero
        if key in self.moments:
            mean, deviation, clip = self.moments[key]
            return ((part.double() - th.tensor(mean)) / th.tensor(deviation)).float().clamp(-clip, clip)
        if isinstance(space, spaces.Box) and is_image_space(space) and not is_image_space_channels_first(space):
            return part.permute(0, 3, 1, 2)
        return part


def _next_legal(actions: th.Tensor, masks: th.Tensor, counts: list[int]) -> th.Tensor:
    """`wrappers.masks.next_legal` in torch, for zero-based actions. `masks` is (batch or 1, flags)."""
    choices, legal = actions.reshape(-1, len(counts)).long(), []
    for dimension, (count, flags) in enumerate(zip(counts, masks.split(counts, dim=1))):
        steps_up = (th.arange(count) + count - choices[:, dimension, None]) % count
        legal.append(th.where(flags, steps_up, count).argmin(dim=1))
    return th.stack(legal, dim=1).reshape(-1, *actions.shape[1:]).to(actions.dtype)


def _for_task(actions: th.Tensor, space: Any) -> th.Tensor:
    """`SpaceMap.actions_for_task` in torch."""
    if space.dtype.kind == "f":
        return actions.reshape(-1, *space.shape)
    whole = actions.round() if actions.is_floating_point() else actions
    shifted = whole.long().reshape(-1, *space.shape) + th.tensor(getattr(space, "start", 0)).long()
    return shifted.to(th.from_numpy(np.zeros(0, space.dtype)).dtype)


def write_onnx(policy: Policy, file: io.BytesIO) -> None:
    actor = _Actor(policy).eval()
    examples = {name: example.to(policy.model.device) for name, example in actor.examples().items()}
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(), distributions_unchecked():  # torch's checks cannot be traced
            warnings.simplefilter("ignore")
            program = th.onnx.export(
                actor,
                (list(examples.values()),),
                input_names=list(examples),
                output_names=["action", *(["next_hidden", "next_cell"] if actor.lstm else [])],
                dynamic_shapes=([{0: "batch"}] * len(examples),),
                dynamo=True,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    model = program.model_proto
    if actor.has_optional_masks:
        _make_masks_optional(model.graph, sum(actor.choice_counts))
    file.write(model.SerializeToString())


def _make_masks_optional(graph: onnx.GraphProto, n_flags: int) -> None:
    """In ONNX, an initializer with an input's name is that input's default. One row broadcasts to any batch."""
    graph.initializer.append(onnx.numpy_helper.from_array(np.ones((1, n_flags), bool), "action_masks"))
    (masks,) = (given for given in graph.input if given.name == "action_masks")
    masks.type.tensor_type.shape.dim[0].dim_param = "mask_batch"
    del graph.value_info[:]  # shapes that were inferred for a row of masks with each observation
