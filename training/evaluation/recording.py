"""Turning played episodes into demonstrations."""

from collections import defaultdict

from ...agents.demos.store import DemonstrationWriter
from .episodes import Step, row


class Recorder:
    """A watcher for `play_episodes`. It holds each running episode, compressed, until that ends."""

    def __init__(self, writer: DemonstrationWriter) -> None:
        self.writer = writer
        self._steps: defaultdict[int, list[bytes]] = defaultdict(list)
        self._returns: defaultdict[int, float] = defaultdict(float)

    def __call__(self, step: Step) -> None:
        for env in step.playing.tolist():
            self._steps[env].append(self.writer.pack(row(step.observations, env), step.actions[env], step.rewards[env]))
            self._returns[env] += float(step.rewards[env])
        for env, observation in step.final_observations.items():
            self.writer.add_episode(self._steps.pop(env), observation, self._returns.pop(env))
