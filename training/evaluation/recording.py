"""Turning played episodes into demonstrations."""

from collections import defaultdict

from ...agents.demos.store import DemonstrationWriter, Steps
from .episodes import Step


class Recorder:
    """A watcher for `play_episodes`. It holds each running episode, compressed, until that ends."""

    def __init__(self, writer: DemonstrationWriter) -> None:
        self.writer = writer
        self._steps: defaultdict[int, list[bytes]] = defaultdict(list)
        self._returns: defaultdict[int, float] = defaultdict(float)

    def __call__(self, step: Step) -> None:
        playing = step.playing.tolist()
        packed = self.writer.pack_rows(Steps(step.observations, step.actions, step.rewards), playing)
        for env, frame in zip(playing, packed):
            self._steps[env].append(frame)
            self._returns[env] += float(step.rewards[env])
        for env, observation in step.final_observations.items():
            self.writer.add_episode(
                self._steps.pop(env), observation, self._returns.pop(env), bool(step.terminated[env])
            )
