"""Replay logged drives through the embedded world's car, from each logged state, and plot real against ours."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from manege.envs.driving.car.fit import check_output
from manege.envs.driving.car.logs import Log, read_log
from manege.envs.driving.car.parameters import CAR_NAMES, Physics, load_car
from manege.envs.driving.car.replay import HORIZONS_S, Prediction, mean_errors, predict

TRACE_S = tuple(np.linspace(0, HORIZONS_S[-1], 31))


def plot(physics: Physics, logs: list[Log], predictions: list[Prediction], title: str, path: Path) -> None:
    figure = Figure(figsize=(14, min(0.4 + 2.6 * len(logs), 300)), layout="constrained")
    figure.suptitle(title, parse_math=False)
    rows = figure.subplots(len(logs), 3, squeeze=False, width_ratios=(1, 2, 1.5))
    for (place, speed, error), log, prediction in zip(rows, logs, predictions):
        traces = predict(physics, log, TRACE_S, stride=max(int(np.searchsorted(log.t, 1.5)), len(log.t) // 200))
        place.plot(log.x, log.y, "k", linewidth=2)
        place.plot(*traces.ours[..., :2].T, "C1", linewidth=1)
        place.set(xlabel="x (m)", ylabel="y (m)")
        place.axis("equal")
        place.invert_yaxis()  # CARLA's frame is left-handed
        real = speed.plot(log.t, log.speed, "k", linewidth=2)
        ours = speed.plot(np.add.outer(TRACE_S, log.t[traces.starts]), traces.ours[..., 3].T, "C1", linewidth=1)
        speed.set(xlabel="t (s)", ylabel="speed (m/s)")
        speed.set_title(log.name, parse_math=False)
        speed.legend([real[0], ours[0]], ["real", "ours, for 3 s from a logged state"])
        for horizon_s, errors_m in zip(HORIZONS_S, prediction.errors_m.T):
            error.plot(log.t[prediction.starts], errors_m, label=f"after {horizon_s:g} s: mean {errors_m.mean():.2f} m")
        error.set(xlabel="start (s)", ylabel="position error (m)", ylim=(0, None))
        error.legend()
    figure.savefig(path, dpi=80)


def replay(arguments: argparse.Namespace) -> None:
    car, logs = load_car(arguments.car), [read_log(path) for path in arguments.logs]
    picture = arguments.plot or arguments.json.parent / f"{arguments.json.stem}.png"
    for path in (arguments.json, picture):
        check_output(path, arguments.logs)
    predictions = [predict(car.physics, log) for log in logs]
    by_log = [
        {"log": str(path), "fitted": log.name in car.fitted_to, "starts": len(each.starts), **mean_errors(each)}
        for path, log, each in zip(arguments.logs, logs, predictions)
    ]
    result = {"car": arguments.car, **mean_errors(*predictions), "logs": by_log}
    plot(car.physics, logs, predictions, f"Logged drives against the embedded world's {arguments.car}", picture)
    arguments.json.write_text(json.dumps(result, indent=2) + "\n")
    print("after 1 s  after 3 s  (mean position error)")
    for row in [*by_log, result]:
        name = row.get("log", "all starts") + (" (in the fit)" if row.get("fitted") else "")
        print(f"{row['error_1s_m']:7.3f} m  {row['error_3s_m']:7.3f} m  {name}")
    print(f"Wrote {arguments.json} and {picture}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG.csv", help="docs/car.md describes the format")
    parser.add_argument("--car", required=True, help=f"{', '.join(CAR_NAMES)}, or the JSON file of a refitted car")
    parser.add_argument(
        "--json", type=Path, default=Path("car_replay.json"), metavar="FILE", help="default: %(default)s"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="default: a PNG file beside the JSON file")
    try:
        replay(parser.parse_args(argv))
    except (ValueError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
