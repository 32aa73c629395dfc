"""Episodes that were stored with the car of release 0.1 go on with the fitted one."""

import shutil

import pytest
from commands import ROOT, train

from manege.envs.driving.task import DrivingTask
from manege.training.config.migration import _warn_of_the_old_car


@pytest.mark.usefixtures("no_curves")
@pytest.mark.parametrize("name", ["format-1", "format-1-traffic"])
def test_each_car_goes_on_from_its_place_at_its_speed(name, monkeypatch):
    load, loaded = DrivingTask.load_state_dict, []

    def spy(task, state):
        load(task, state)
        loaded.append((state["world"], task.state_dict()["world"]))

    monkeypatch.setattr(DrivingTask, "load_state_dict", spy)
    shutil.copytree(ROOT / "tests" / "stored" / name, "run")
    assert train("--resume run -n 96") == 0
    (old, new), *_ = loaded
    assert (new["cars"]["speed"] == old["cars"]["speed"]).all()
    assert (new["state"]["position"] == old["state"]["position"]).all()
    if name == "format-1":
        assert old["cars"]["speed"].any()
    else:  # its town has two painted stop signs, which that release did not see
        assert [world["traffic"]["timers"]["cycle"].shape[1] for world in (old, new)] == [1, 3]
        assert new["traffic"]["actors"]["is_vehicle"].all()


@pytest.mark.parametrize("flags", ["--init-from {old}", "--algo bc --env carla --demos {old}/demos"])
def test_what_was_made_with_the_old_car_is_named_as_such(flags, caplog):
    _warn_of_the_old_car.cache_clear()
    assert train(flags.format(old=ROOT / "tests" / "stored" / "format-1") + " --print-config") == 0
    assert caplog.text.count("the car of an earlier release") == 1
