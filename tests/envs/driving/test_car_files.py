"""Logs of drives, a car's JSON file, and the command that fits the one to the other."""

import json
import re

import numpy as np
import pytest

import manege
from manege.envs.driving.car import fit, fitting, logs
from manege.envs.driving.car.dynamics import Cars, curvature, drive
from manege.envs.driving.car.logs import Log, LogError, read_log, write_log
from manege.envs.driving.car.parameters import load_car, save_car


def simulated_log(physics, seed=0, seconds=8):
    rng, cars, rows = np.random.default_rng(seed), Cars.empty(1), []
    position, yaw, velocity, gear = np.array([[1234.5, -20, 0]]), np.full(1, 3.0), np.zeros((1, 2)), np.ones(1)
    for step in range(seconds * 10):
        if step % 10 == 0:
            control = np.array([[rng.uniform(0.5, 1), rng.uniform(0, 0.3), 0] if step % 40 < 30 else [0, -0.1, 0.5]])
        rows.append([step / 10, *position[0, :2], yaw[0], cars.speed[0], *control[0], gear[0]])
        drive(physics, cars, control, 0.1, position, yaw, velocity, gear)
    return Log.from_rows("drive.csv", rows)


@pytest.fixture
def path(tmp_path):
    write_log(tmp_path / "drive.csv", simulated_log(load_car("mkz_2017").physics))
    return tmp_path / "drive.csv"


def each_row(text, change):
    return "".join(",".join(change(line.split(","))) + "\n" for line in text.splitlines())


def test_a_written_log_is_read_back_with_its_yaw_unwrapped(path):
    log = simulated_log(load_car("mkz_2017").physics)
    write_log(path, log._replace(t=log.t + 500, yaw=np.angle(np.exp(1j * log.yaw))))
    assert log.yaw.max() > np.pi
    np.testing.assert_allclose(np.column_stack(read_log(path)[1:]), np.column_stack(log[1:]), atol=1e-5)


SPELLINGS = {
    "Excel's UTF-8": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel's Unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "German Excel": lambda text: ("sep=;\n" + text.replace(",", ";").replace(".", ",")).encode(),
    "a title and empty rows": lambda text: f"Fahrt über Land,,\n\n{text},,,,,,,,\n\n".encode("cp1252"),
    "quoted decimal commas": lambda text: each_row(
        text, lambda row: [f'"{c.replace(".", ",")}"' for c in row]
    ).encode(),
    "grouped thousands": lambda text: re.sub(r",1(2\d\d\.\d+)", r',"1,\1"', text).encode(),
    "NumPy's savetxt": lambda text: ("# " + text.replace(",", " ")).encode(),
    "other columns and order": lambda text: each_row(text.upper(), lambda row: ["note", *row[::-1], ""]).encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_log_reads_alike_however_it_was_saved(path, spelling):
    clean = read_log(path)
    path.write_bytes(SPELLINGS[spelling](path.read_text()))
    np.testing.assert_equal(read_log(path), clean)


@pytest.mark.parametrize("ending", [[], [""], ["nan"]])
def test_the_gear_is_optional(path, ending):
    path.write_text(each_row(path.read_text(), lambda row: row if ending and row[0] == "t" else row[:-1] + ending))
    assert np.isnan(read_log(path).gear).all()


@pytest.mark.parametrize(
    ("line", "column", "cell", "message"),
    [
        (1, 4, "velocity", "line 1 has no column speed"),
        (1, 8, "x", "line 1 has the column x twice"),
        (9, 1, "far", "line 9: x is 'far', which is not a number"),
        (9, 0, "#DIV/0!", "line 9: t is '#DIV/0!', which is not a number"),
        (9, 2, "", "line 9: y is '', which is not a number"),
        (9, 3, "nan", "line 9: yaw is 'nan', which is not a number"),
        (9, 4, "1e999", "line 9: speed is inf, outside"),
        (9, 5, "55", "line 9: throttle is 55, outside 0 to 1"),
        (9, 5, '"0,500"', "line 9: throttle is '0,500', which is not a number like 0.25"),
        (9, 5, "0,5", "line 9 has 10 values, and the header 9"),
        (9, 8, "-1", "line 9: gear is -1, .* never reverses"),
        (9, 8, "0.2", "line 9: gear is 0.2, which is not a whole number"),
        (9, 0, "0.6", "line 9: t does not rise"),
        (81, 0, "60", "line 81: t jumps"),
        (40, 1, "0", "line 40: the car jumps"),
    ],
)
def test_a_bad_cell_is_reported_with_its_file_and_line(path, line, column, cell, message):
    rows = [row.split(",") for row in path.read_text().splitlines()]
    rows[line - 1][column] = cell
    path.write_text("\n".join(map(",".join, rows)))
    with pytest.raises(LogError, match=f"drive.csv: {message}"):
        read_log(path)


@pytest.mark.parametrize(
    ("column", "scale", "message"),
    [("speed", 3.6, "in m/s"), ("yaw", 57.3, "in radians"), ("yaw", -1, "same frame"), ("t", 1000, "in seconds")],
)
def test_other_units_are_refused(path, column, scale, message):
    log = read_log(path)
    write_log(path, log._replace(**{column: getattr(log, column) * scale}))
    with pytest.raises(LogError, match=rf"line \d+: .*{message}"):
        read_log(path)


def test_a_log_that_is_too_short_or_too_large_is_refused(path, monkeypatch):
    lines = path.read_text().splitlines()
    for n_lines, message in [(0, "line 1 is not a header"), (1, "no rows"), (2, "after 0.00 s"), (20, "after 1.80 s")]:
        path.write_text("\n".join(lines[:n_lines]))
        with pytest.raises(LogError, match=message):
            read_log(path)
    monkeypatch.setattr(logs, "MAX_FILE_MB", 0)
    with pytest.raises(LogError, match="larger than 0 MB"):
        read_log(path)


def test_a_damaged_log_is_read_or_refused_and_nothing_else(path):
    clean, rng, n_refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(100):
        start = rng.integers(rng.choice([60, len(clean)]))
        path.write_bytes(
            clean[:start] + bytes(rng.choice(list(b'\0\xff\n\r",;.-e19 '), 2).tolist()) + clean[start + 1 :]
        )
        try:
            assert np.isfinite(np.column_stack(read_log(path)[1:-1])).all()
        except LogError as error:
            assert "line " in str(error)
            n_refused += 1
    assert 50 < n_refused < 100


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"final_ratio": 3.21', '"final_ratio": -1', "physics.final_ratio: Input should be greater"),
        ('"final_ratio": 3.21', '"final_ratio": NaN', "physics.final_ratio"),
        ('"final_ratio"', '"final"', "physics.final: "),
        ("[1.0, 20.0,", "[30.0, 20.0,", "steering_kmh must rise"),
        ('"physics": {', '"physics": ', r"line \d+ column"),
    ],
)
def test_a_bad_car_file_is_refused(tmp_path, old, new, message):
    save_car(load_car("MKZ_2020"), path := tmp_path / "car.json")
    assert load_car(str(path)) == load_car("mkz_2020")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"car.json does not describe a car: .*{message}"):
        load_car(str(path))


def test_the_fit_finds_another_car_which_the_world_then_drives(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fitting, "PROBES", (0.1,))
    start = load_car("mkz_2017").physics
    theirs = start._replace(max_steer_deg=63.0, damping_no_throttle=1.9)
    for seed in (0, 1):
        write_log(tmp_path / f"{seed}.csv", simulated_log(theirs, seed, seconds=12))
    assert fit.main(["0.csv", "--check", "1.csv", "--car", "mkz_2017", "--out", "mine.json"]) == 0
    before, after = map(float, re.search(r"(\S+) m +(\S+) m +left out +1.csv", capsys.readouterr().out).groups())
    assert before > 1 and after < 0.3
    assert json.loads((tmp_path / "mine.json").read_text())["fitted_to"] == ["0.csv"]
    fitted = manege.make_env("carla", car="mine.json").unwrapped.simulator.world.physics
    assert curvature(fitted, 6.0, 0.2) == pytest.approx(curvature(theirs, 6.0, 0.2), rel=0.02)
    assert fitted.gear_ratios[-1] == start.gear_ratios[-1]  # the drive never reached the top gear


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--car", "mkz"], "There is no car 'mkz'. Name mkz_2017 or mkz_2020"),
        (["--car", "mkz_2017", "--out", "drive.csv"], "is one of the logs"),
        (["--car", "mkz_2017", "--out", "nowhere/car.json"], "a folder that exists"),
        (["--car", "mkz_2017", "--check", "other.csv"], "other.csv: it cannot be opened"),
    ],
)
def test_the_fit_refuses_bad_input_before_it_writes(path, capsys, monkeypatch, flags, message):
    monkeypatch.chdir(path.parent)
    assert fit.main(["drive.csv", *flags]) == 2
    assert message in capsys.readouterr().err and list(path.parent.iterdir()) == [path]
