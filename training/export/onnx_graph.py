"""ONNX: raw observations in, deterministic actions out, for a batch of any size."""

import io
import logging
import warnings
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import VecFrameStack, unwrap_vec_wrapper
from torch import nn

from ...agents.recurrent.policy import MlpLstmPolicy
from ...agents.recurrent.tree import ILLEGAL_LOGIT
from ...agents.spaces import from_parts, members
from ...agents.updates import distributions_unchecked
from ..policy import Policy


class _Actor(nn.Module):
    """Inputs: the observation's parts; then `action_masks` for a masked policy, or the two states of an LSTM."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.network: Any = policy.model.policy
        stacked = unwrap_vec_wrapper(policy.model.env, VecFrameStack)
        self.parts = {key: members((stacked or policy).observation_space)[key] for key in policy.needed_keys}
        self.moments, self.takes_masks = policy.observation_moments(), policy.takes_masks
        self.lstm: nn.LSTM | None = getattr(self.network, "lstm_actor", None)

    def examples(self) -> dict[str, th.Tensor]:
        """Two of each input, by name."""
        inputs = {key or "observation": np.zeros((2, *(s.shape or ())), s.dtype) for key, s in self.parts.items()}
        if self.takes_masks:
            inputs["action_masks"] = np.ones((2, self.network.action_net.out_features), bool)
        if self.lstm is not None:
            inputs |= {
                name: np.zeros((2, self.lstm.num_layers, self.lstm.hidden_size), np.float32)
                for name in ("hidden", "cell")
            }
        return {name: th.from_numpy(array) for name, array in inputs.items()}

    def forward(self, inputs: list[th.Tensor]) -> tuple[th.Tensor, ...]:
        observation = from_parts({key: self._prepared(key, part) for key, part in zip(self.parts, inputs)})
        network, states = self.network, ()
        if self.lstm is None and not self.takes_masks:
            actions = network._predict(observation, deterministic=True)
        else:
            features = network.extract_features(observation)
            features = features if network.share_features_extractor else features[0]
            if self.lstm is not None:
                features, *states = _lstm_step(self.lstm, features, *inputs[-2:])  # type: ignore[assignment]
            latent = network.mlp_extractor.forward_actor(features)
            if self.takes_masks:
                actions = _best_choices(
                    network.action_net(latent).masked_fill(~inputs[-1], ILLEGAL_LOGIT), network.action_space
                )
            elif isinstance(network, MlpLstmPolicy):
                actions = network.distribution_of(latent, network.legal_actions(observation)).mode()
            else:
                actions = network._get_action_dist_from_latent(latent).get_actions(deterministic=True)
        space = network.action_space
        actions = actions.reshape(-1, *space.shape)
        if isinstance(space, spaces.Box):
            low, high = (th.tensor(bound, dtype=th.float32) for bound in (space.low, space.high))
            actions = (
                low + (actions + 1) / 2 * (high - low) if network.squash_output else th.max(th.min(actions, high), low)
            )
        return actions, *states

    def _prepared(self, key: str, part: th.Tensor) -> th.Tensor:
        space = self.parts[key]
        if key in self.moments:
            mean, deviation, clip = self.moments[key]
            return ((part.double() - th.tensor(mean)) / th.tensor(deviation)).float().clamp(-clip, clip)
        if isinstance(space, spaces.Box) and is_image_space(space) and not is_image_space_channels_first(space):
            return part.permute(0, 3, 1, 2)
        return part


def _best_choices(logits: th.Tensor, space: spaces.Space) -> th.Tensor:
    sizes = space.nvec.tolist() if isinstance(space, spaces.MultiDiscrete) else 2 if space.shape else logits.shape[1]
    return th.stack([choice.argmax(dim=1) for choice in logits.split(sizes, dim=1)], dim=1)


def _lstm_step(lstm: nn.LSTM, features: th.Tensor, hidden: th.Tensor, cell: th.Tensor) -> tuple[th.Tensor, ...]:
    """One step, spelled out: torch exports `nn.LSTM` for one batch size only. States are (batch, layers, size)."""
    hiddens, cells = [], []
    for layer, (weights, recurrent_weights, *biases) in enumerate(lstm.all_weights):
        gates = features @ weights.T + hidden[:, layer] @ recurrent_weights.T + sum(biases)
        admit, keep, candidate, show = gates.split(lstm.hidden_size, dim=1)
        cells.append(keep.sigmoid() * cell[:, layer] + admit.sigmoid() * candidate.tanh())
        features = show.sigmoid() * cells[-1].tanh()
        hiddens.append(features)
    return features, th.stack(hiddens, dim=1), th.stack(cells, dim=1)


def write_onnx(policy: Policy, file: io.BytesIO) -> None:
    actor = _Actor(policy).eval()
    examples = {name: example.to(policy.model.device) for name, example in actor.examples().items()}
    quiet = logging.getLogger("torch.onnx")
    level = quiet.level
    quiet.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(), distributions_unchecked():  # such checks branch on the data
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
        quiet.setLevel(level)
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    file.write(program.model_proto.SerializeToString())
