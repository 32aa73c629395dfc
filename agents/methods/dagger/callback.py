"""DAgger's rounds: roll the learner out, and let the model clone all that has been labelled."""

import math
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback

from ...common import ranks
from ...demos.cloning import model_inputs
from ...demos.store import Demonstrations
from .dataset import AggregatedDataset
from .labelling import VecLabelling


class DAgger(BaseCallback):
    """Gives the model the aggregated dataset as its demonstrations, and plays a round between each two updates.

    :param labelling: the wrapper in the model's environments that asks the expert.
    :param n_labels: states in a round. It is 0 for a model that collects rollouts itself. Those are labelled too, but
        the expert never acts in them, since an on-policy update needs the policy's own actions.
    :param beta: the expert's share of the actions in the first round. `beta_decay` multiplies it after each.
    """

    model: Any

    def __init__(
        self,
        model: Any,
        labelling: VecLabelling,
        demonstrations: Demonstrations,
        *,
        n_labels: int,
        beta: float,
        beta_decay: float,
    ) -> None:
        super().__init__()
        self.model, self.labelling, self.n_demonstrated = model, labelling, len(demonstrations)
        self.n_labels, self.beta, self.beta_decay = n_labels, beta, beta_decay
        self.n_rounds = self.last_round_step = 0  # so the first update clones the demonstrations alone
        model.demonstrations = AggregatedDataset(demonstrations, labelling.labels)

    def _on_rollout_start(self) -> None:
        # A checkpoint is saved after the round of its step, so a resumed run must not play that round again.
        if self.n_labels and self.model.num_timesteps > self.last_round_step:
            self._play_round()
        self._record()

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        self._record()

    def _play_round(self) -> None:
        model = self.model
        self.labelling.beta = self.beta * self.beta_decay**self.n_rounds
        model.policy.set_training_mode(False)
        if (normaliser := model.get_vec_normalize_env()) is not None:
            normaliser.training = True  # the demonstrations' statistics alone would clip the learner's states
        for _ in range(math.ceil(self.n_labels / model.n_envs)):
            model.env.step(self._learners_actions())
        self.n_rounds, self.last_round_step = self.n_rounds + 1, model.num_timesteps

    @th.no_grad()
    def _learners_actions(self) -> np.ndarray:
        """The most likely ones, as in evaluation: the states to label are those that the finished policy will meet."""
        space, inputs = self.model.action_space, model_inputs(self.model, self.labelling.observations)
        actions = self.model.policy.get_distribution(inputs).mode().cpu().numpy().reshape(-1, *space.shape)
        if not np.isfinite(actions).all():
            raise FloatingPointError("The policy's output is NaN or infinite.")
        return actions.clip(space.low, space.high) if isinstance(space, spaces.Box) else actions

    def _record(self) -> None:
        labels = self.labelling.labels
        self.logger.record("dagger/labels", self.n_demonstrated + labels.n_added * ranks.n_ranks())
        self.logger.record("dagger/kept_labels", self.n_demonstrated + len(labels) * ranks.n_ranks())
        if self.n_rounds:
            self.logger.record("dagger/beta", self.beta * self.beta_decay ** (self.n_rounds - 1))

    def state_dict(self) -> dict[str, Any]:
        return {"n_rounds": self.n_rounds, "last_round_step": self.last_round_step}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.n_rounds, self.last_round_step = state["n_rounds"], state["last_round_step"]
