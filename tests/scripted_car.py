"""A street on which a test moves the ego car by hand, so that a rule can be checked at exact places and speeds."""

from unittest import mock

import numpy as np
from maps import STRAIGHT, scene

from manege.envs.driving.embedded import ego
from manege.envs.driving.embedded import world as embedded


class ScriptedCar:
    """The route runs from x = 0 to 100 at y = 1.75. Other actors stay where `put` leaves them."""

    def __init__(self, text=STRAIGHT, **keys):
        self.env = scene(text, birdview_size=16, **keys)
        self.world, self.scorer = self.env.simulator.world, self.env.simulator.scorer
        self.x, self.measures, self.rewards = 0.0, None, []
        if self.world.traffic is not None:
            self.world.traffic.advance = lambda envs: None
            self.world.actors.is_vehicle[0, 1:] = self.world.actors.is_walker[0, 1:] = False
            self.world.lights.is_red[:], self.world.lights.is_yellow[:] = True, False

    def put(self, slot, x, y=1.75, speed=0.0, is_walker=False):
        actors = self.world.actors
        actors.position[0, slot], actors.heading[0, slot], actors.speed[0, slot] = (x, y, 0), (1, 0), speed
        actors.extent[0, slot] = 0.3
        actors.is_vehicle[0, slot], actors.is_walker[0, slot] = not is_walker, is_walker

    def step(self, x, y=1.75, speed=5.0, yaw=0.0):
        """Let the car end the next step in this state, and return the reward."""

        def move_car(i, controls, physics, cars, rebound, state, move_car=ego.move_car):
            move_car(i, controls, physics, cars, rebound, state)
            state.position[0, :2], state.velocity[0], state.yaw[0] = (x, y), (speed, 0), yaw

        uncompiled = mock.patch.object(embedded, "advance_cars", ego.advance_cars.py_func)
        with uncompiled, mock.patch.object(ego, "move_car", move_car):
            _, reward, *_, info = self.env.step(np.zeros(2))
        self.x, self.measures = x, info.get("measures")
        self.rewards.append(reward)
        return reward

    def drive(self, to_x=100, y=1.75, speed=5.0):
        """Go on at a steady speed, until `to_x` or the episode's end."""
        while self.measures is None and abs(to_x - self.x) > 1e-9:
            self.step(self.x + np.clip(to_x - self.x, -speed / 10, speed / 10), y, speed)
        return self

    def stand(self, steps, y=1.75, speed=0.0):
        """Stay in place. With a `speed`, the car does not count as standing."""
        for _ in range(steps):
            if self.measures is None:
                self.step(self.x, y, speed)
        return self

    @property
    def kinds(self):
        return [event["kind"] for event in self.measures["infractions"]]

    @property
    def seconds(self):
        return len(self.rewards) / 10
