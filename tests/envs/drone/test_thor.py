"""The AI2-THOR adapter, through the package's own Controller, against a stand-in for Unity."""

from types import SimpleNamespace

import numpy as np
import pytest
from commands import evaluate, read_json, train

import manege
from manege.envs.common.batch import SimulatorLost
from manege.envs.drone import thor

controller = pytest.importorskip("ai2thor.controller")
from ai2thor.exceptions import UnityCrashException  # noqa: E402
from ai2thor.server import Event  # noqa: E402

KEYS = {"world": "thor", "thor_options": {"start_unity": False}, "image_size": 16}
NO_UNITY = "env.world=thor env.thor_options={start_unity:\tfalse} env.image_size=16"
SOFA = {"objectId": "Sofa|1", "position": {"x": 9, "y": 0, "z": 9}}


def xyz(values):
    return np.array([values[axis] for axis in "xyz"], float)


class Unity:
    """It takes the place of the Controller's server. Every object weighs 0.5 kg, and the floor stops it."""

    unity_proc = None

    def __init__(self, script):
        self.script, self.is_stopped = script, False
        self.Reset()

    def send(self, action):
        self.action = action
        self.script.sent.append(action)

    def receive(self):
        arguments = dict(self.action)
        name = arguments.pop("action")
        if (fault := self.script.faults.get(name)) and isinstance(fault[0], Exception):
            raise fault.pop(0)
        result = getattr(self, name)(**arguments)
        for _ in range(fault.pop(0) if fault else name in ("FlyTo", "Pass")):
            self.tick()
        hits = {"numSimObjHits": 1, "numStructureHits": 0, "numFloorHits": 5}
        thrown = [] if self.thing is None else [{"objectId": "New", "position": dict(zip("xyz", self.thing))} | hits]
        for thing in thrown:
            thing["isCaught"] = np.linalg.norm(self.thing - self.drone - (0, 0.4, 0)) < 0.2
        event = Event(
            {
                "screenWidth": 300,
                "screenHeight": 300,
                "sceneName": "",
                "lastActionSuccess": name != self.script.unknown,
                "errorCode": "InvalidAction",
                "errorMessage": "no such action",
                "actionReturn": result,
            }
            | {"currentTime": self.time, "agent": {"position": dict(zip("xyz", self.drone))}}
            | {"objects": [SOFA, *thrown, SOFA | {"objectId": "Sofa|2"}]}
        )
        event.frame = np.zeros((300, 300, 3), np.uint8)
        event.frame[:150, :, 0] = 200
        return event

    def tick(self):
        self.time, self.drone = self.time + 0.02, self.drone + 0.02 * self.thrust
        if self.thing is not None and self.thing[1] > 0:
            self.velocity[1] -= 9.81 * 0.02
            self.thing = self.thing + 0.02 * self.velocity

    def stop(self):
        self.is_stopped = True

    def Reset(self, sceneName=None, sequenceId=0):
        self.time, self.drone, self.thrust, self.thing = 7.0, np.zeros(3), np.zeros(3), None

    def Initialize(self, agentMode, fieldOfView):
        assert (agentMode, fieldOfView) == ("drone", 60)

    def GetScenesInBuild(self):
        return [f"FloorPlan{number}_physics" for number in range(201, 231)]

    def GetReachablePositions(self):
        return [{"x": x / 4, "y": 0.9, "z": z / 4} for x in (-3, 5) for z in range(-4, 5) if (x, z) != (-3, 0)]

    def FlyAssignStart(self, position, **launcher):
        self.drone, self.launcher = xyz(position), xyz(launcher)

    def FlyTo(self, x, y, z, rotation, horizon):
        self.thrust += (x, y, z)

    def LaunchDroneObject(self, moveMagnitude, objectName, objectRandom, **direction):
        self.time, self.thing, self.velocity = 0.0, self.launcher, 0.02 * moveMagnitude * xyz(direction) / 0.5

    def SpawnDroneLauncher(self, position): ...
    def ChangeAutoResetTimeScale(self, timeScale): ...
    def ChangeFixedDeltaTime(self, fixedDeltaTime): ...
    def ChangeDronePositionRandomNoiseSigma(self, dronePositionRandomNoiseSigma): ...
    def Pass(self): ...


@pytest.fixture(autouse=True)
def script(monkeypatch):
    """`faults` has, for an action, what its next calls do: raise, or take so many physics steps."""
    script = SimpleNamespace(sent=[], faults={}, unities=[], unknown=None)

    def start(self, **_):
        self.server = Unity(script)
        script.unities.append(self.server)

    monkeypatch.setattr(controller.Controller, "start", start)
    monkeypatch.setattr(controller.Controller, "find_build", None)  # so that nothing can be downloaded
    return script


def last(script, name):
    return next(action for action in reversed(script.sent) if action["action"] == name)


def test_it_has_the_embedded_worlds_spaces_and_axes(script):
    env, embedded = (
        manege.make_env("drone", room="test-1", objects="glass_bottle", **KEYS),
        manege.make_env("drone", image_size=16),
    )
    assert (env.observation_space, env.action_space) == (embedded.observation_space, embedded.action_space)
    observation, _ = env.reset(seed=0)
    np.testing.assert_allclose(observation["poses"], embedded.reset(seed=0)[0]["poses"])
    assert observation["frames"][0, :, 0].tolist() == [200] * 8 + [0] * 8 and not observation["frames"][1].any()
    assert last(script, "Reset")["sceneName"] == "FloorPlan227_physics"
    start, throw = last(script, "FlyAssignStart"), last(script, "LaunchDroneObject")
    assert [*xyz(start["position"]), *xyz(start)] == pytest.approx([1.25, 1.5, -1, 1.25, 1.8, 1])
    assert (throw["objectName"], throw["z"]) == ("Bottle", -1) and 1 < throw["y"] < 1.7

    label = env.labels()
    for _ in range(2):
        observation = env.step(np.array([1, -0.5, 0.2, 0.25, 0.5]))[0]
    flown = last(script, "FlyTo")
    assert [*xyz(flown), flown["rotation"]["y"], flown["horizon"]] == pytest.approx([-0.25, 0.1, 0.5, 45, -45])
    assert observation["state"][:3] == pytest.approx([0.03, -0.015, 0.006])
    assert env.labels()[0] == pytest.approx(label[0] + 2 * label[1] + label[2], abs=1e-5)
    env.close()
    assert [unity.is_stopped for unity in script.unities] == [True]


def test_a_planner_trains_there_and_the_expert_catches(script, capsys):
    small = "algo.n_steps=8 algo.batch_size=8 algo.forecaster_steps=16 run.eval_episodes=1 run.video_every=0"
    assert train(f"--algo mpc --env drone --n-envs 2 -n 32 --run-dir run --set {small}", *NO_UNITY.split(" ")) == 0
    assert read_json("run/status.json")["simulator"] == "thor"
    assert evaluate("run expert --episodes 4 --json out.json --set", *NO_UNITY.split(" ")) == 0
    expert = read_json("out.json")[1]
    assert expert["simulator"] == "thor" and expert["success_by"]["difficulty"]["medium"]["mean"] >= 0.5

    script.unknown, n_unities = "FlyAssignStart", len(script.unities)
    assert evaluate("run --set", *NO_UNITY.split(" ")) == 1 and len(script.unities) == n_unities + 1
    assert "refuses the action FlyAssignStart" in capsys.readouterr().err


def test_it_waits_for_physics_that_stands_still_but_not_for_ever(script, caplog):
    env = manege.make_env("drone", **KEYS)
    env.reset(seed=0)
    first = env.labels()
    script.faults |= {"FlyTo": [0, 3], "Pass": [0]}
    env.step(np.zeros(5))
    assert env.labels()[0] == pytest.approx(first[0] + first[1], abs=1e-5)
    env.step(np.zeros(5))
    assert env.labels()[1, :2] == pytest.approx(first[1, :2], abs=1e-5) and "several physics steps" in caplog.text
    script.faults |= {"FlyTo": [0], "Pass": [0] * 100}
    with pytest.raises(SimulatorLost, match="stood still"):
        env.step(np.zeros(5))


@pytest.mark.parametrize(("steps_in_launches", "n_throws"), [([0], 1), ([1], 1), ([2, 3, 0], 3)])
def test_the_first_frame_is_one_physics_step_after_the_launch(steps_in_launches, n_throws, script):
    env = manege.make_env("drone", **KEYS)
    script.faults["LaunchDroneObject"] = list(steps_in_launches)
    env.reset(seed=0)
    (unity,) = script.unities
    assert unity.time == pytest.approx(0.06)  # three frames, as in Visual Reaction and the embedded world
    throws = [action | {"sequenceId": 0} for action in script.sent if action["action"] == "LaunchDroneObject"]
    assert throws == [throws[0]] * n_throws


def test_a_unity_that_always_runs_past_the_first_frame_is_given_up(script):
    script.faults["LaunchDroneObject"] = [2] * 100
    with pytest.raises(SimulatorLost, match="ran past the first step"):
        manege.make_env("drone", **KEYS).reset(seed=0)


@pytest.mark.filterwarnings("ignore:Restarting unity")
def test_a_failed_launch_is_tried_again_in_a_new_unity_but_not_for_ever(script, monkeypatch):
    env = manege.make_env("drone", **KEYS)
    script.faults["LaunchDroneObject"] = [TimeoutError(), UnityCrashException()]
    assert env.reset(seed=0) and not script.faults["LaunchDroneObject"]
    monkeypatch.setattr(thor, "THROWS_PER_START", 2)
    counts = [env.reset() and len(script.unities) for _ in range(3)]
    assert np.diff(counts).tolist() == [1, 0]
    script.faults["GetReachablePositions"] = [TimeoutError()] * 10
    with pytest.raises(SimulatorLost, match="failed 3 throws in a row"):
        env.reset()
    assert len(script.faults["GetReachablePositions"]) == 7 and all(unity.is_stopped for unity in script.unities)
