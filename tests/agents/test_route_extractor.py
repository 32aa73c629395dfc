"""The network that reads the birdview along its route."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

import manege
from manege.agents.common.beta import BetaMultiInputPolicy
from manege.agents.methods.gail.discriminator import Discriminator
from manege.agents.methods.gail.losses import gradient_penalty
from manege.agents.tasks.driving.birdview import SECTIONS, RouteExtractor
from manege.agents.tasks.driving.route_strip import OFFSETS_M, STATIONS_M, RouteStrip
from manege.envs.driving.observation.actor_history import GREEN, RED, YELLOW
from manege.envs.driving.observation.birdview import BEHIND_M, SPAN_M, channel_names

CHANNELS = channel_names(15)
ACTIONS = spaces.Box(-1, 1, (2,))


def space_of(size, channels=15):
    return spaces.Dict(birdview=spaces.Box(0, 255, (channels, size, size), np.uint8), state=spaces.Box(-9, 9, (6,)))


class Bend:
    """A birdview of a route that is an arc, to the right if the radius is positive. All is road."""

    def __init__(self, radius_m, size=96):
        centres_m = (np.arange(size) + 0.5) * SPAN_M / size
        ahead_m, right_m = np.meshgrid(SPAN_M - BEHIND_M - centres_m, centres_m - SPAN_M / 2, indexing="ij")
        inwards_m = abs(radius_m) - np.sign(radius_m) * right_m
        self.along_m = abs(radius_m) * np.arctan2(ahead_m, inwards_m)
        self.aside_m = np.sign(radius_m) * (abs(radius_m) - np.hypot(ahead_m, inwards_m))
        self.pixels = np.zeros((15, size, size), np.uint8)
        self.pixels[CHANNELS["road"]] = 255
        self.draw("route", (0, 40), (-1.6, 1.6))

    def draw(self, channel, along_m, aside_m, value=255):
        is_along = (along_m[0] < self.along_m) & (self.along_m < along_m[1])
        self.pixels[CHANNELS[channel], is_along & (aside_m[0] < self.aside_m) & (self.aside_m < aside_m[1])] = value
        return self

    @property
    def batch(self):
        return {"birdview": th.from_numpy(self.pixels)[None], "state": th.zeros(1, 6)}

    def begun(self):
        return RouteExtractor(space_of(self.pixels.shape[1])).begin(self.batch)


@pytest.mark.parametrize("radius_m", [1e4, 20, -20])
def test_a_place_in_the_strip_means_the_same_in_any_bend(radius_m):
    birdviews = Bend(radius_m).draw("walkers", (9.4, 10.6), (2.8, 3.8)).batch["birdview"]
    strip = RouteStrip(96)
    bearings = strip.bearings(birdviews[:, CHANNELS["route"]])
    # A chord of length d leaves a circle's tangent at the angle asin(d / 2r).
    np.testing.assert_allclose(bearings[0, 6:], np.arcsin(np.array(STATIONS_M[6:]) / 2 / radius_m), atol=0.02)
    found = strip(birdviews, bearings)[0, CHANNELS["walkers"]].nonzero().tolist()
    assert found == [[STATIONS_M.index(10), OFFSETS_M.index(3.3)]]


def test_the_strip_follows_the_route_of_a_real_drive():
    venv: VecEnv = manege.make_vec_env("carla", 4, seed=0, town="validation-0", birdview_size=32)
    strip, on_route, sharpest = RouteStrip(32), [], 0.0
    venv.reset()
    for _ in range(300):
        birdviews = th.from_numpy(venv.step(np.array(venv.env_method("expert_action")))[0]["birdview"])
        bearings = strip.bearings(birdviews[:, CHANNELS["route"]])
        on_route.append(strip(birdviews, bearings)[:, CHANNELS["route"], STATIONS_M.index(1) :, OFFSETS_M.index(0)] > 0)
        sharpest = max(sharpest, bearings.abs().max())
    assert sharpest > 0.7 and th.cat(on_route).float().mean() > 0.99


def test_with_no_route_it_looks_straight_ahead():
    assert RouteStrip(32).bearings(th.zeros(1, 32, 32)).tolist() == [[0] * len(STATIONS_M)]


@pytest.mark.parametrize("size", [32, 48])
def test_it_sees_the_stop_lines_of_its_own_lane_alone(size):
    def change(along_m, aside_m, colour):
        lit = Bend(-30, size).draw("lights", (along_m, along_m + 1.2), (aside_m - 1.4, aside_m + 1.4), colour)
        return (lit.begun()["birdview"] - Bend(-30, size).begun()["birdview"]).sum().item()

    assert change(8, 0, GREEN) == change(8, -3.5, RED) == 0
    assert change(4, 0, RED) > change(8, 0, RED) > change(8, 0, YELLOW) > 0
    assert all(change(along_m, 0, RED) > 0 for along_m in np.arange(2, 18, 0.37))


def test_it_sees_a_walker_on_the_road_and_none_on_the_sidewalk():
    street = Bend(1e4).draw("walkers", (9, 11), (2.5, 4.1))
    assert street.begun()[SECTIONS].any()
    assert not street.draw("road", (-99, 99), (2, 99), 0).begun()[SECTIONS].any()


def test_bytes_and_floats_give_the_same_features_and_the_policy_passes_bytes():
    policy = BetaMultiInputPolicy(space_of(96), ACTIONS, lambda _: 0, features_extractor_class=RouteExtractor)
    street = Bend(20).draw("vehicles", (8, 12), (-1, 1)).draw("lights", (5, 6.2), (-1, 1), YELLOW)
    extractor, given = policy.features_extractor, []
    as_floats = extractor(street.batch | {"birdview": street.batch["birdview"] / 255})
    extractor.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0]["birdview"].dtype))
    th.testing.assert_close(policy.extract_features(street.batch), as_floats)
    assert given == [th.uint8] and not th.allclose(extractor(Bend(20).batch), as_floats)


def test_the_discriminator_reads_the_strip_too_and_its_penalty_trains_it():
    judge = Discriminator(space_of(96), ACTIONS, policy_extractor=RouteExtractor)
    free, queue = Bend(20), Bend(20).draw("vehicles", (8, 12), (-1, 1))
    gradient_penalty(judge, *(judge.inputs(street.batch, th.zeros(1, 2)) for street in (free, queue))).backward()
    assert judge.encoder.on_pixels.weight.grad.any()


@pytest.mark.parametrize("space", [space_of(32, 3), spaces.Dict(birdview=space_of(32)["birdview"]), ACTIONS])
def test_other_observations_are_refused_with_a_cure(space):
    with pytest.raises(ValueError, match=r"env\.birdview_channels=15.*FusionExtractor"):
        RouteExtractor(space)
