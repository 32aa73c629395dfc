"""Fit a car to logged drives, and write it as a JSON file for env.car. docs/car.md describes the logs."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from .parameters import CAR_NAMES, Car, Physics, load_car, save_car


def check_output(path: Path, logs: Sequence[Path]) -> None:
    """Refuse a path that cannot be written, before any work is done."""
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"{path} cannot be written. Name a file in a folder that exists.")
    if path.resolve() in [log.resolve() for log in logs]:
        raise ValueError(f"{path} is one of the logs. Name another file to write.")


def _fit(arguments: argparse.Namespace) -> None:
    # Imported late, so that --help loads neither numba nor SciPy.
    from .fitting import fit_physics
    from .logs import read_log
    from .replay import predict

    car = load_car(arguments.car)
    logs, left_out = ([read_log(path) for path in paths] for paths in (arguments.logs, arguments.check))
    check_output(arguments.out, arguments.logs + arguments.check)
    start = Physics() if arguments.from_scratch else car.physics
    fitted = fit_physics(start, logs)
    changes = {"physics": fitted, "fitted_to": [log.name for log in logs]}
    save_car(Car.model_validate(dict(car) | changes), arguments.out)
    print("Mean position error after 3 s, before and after the fit:")
    for role, group in (("fitted", logs), ("left out", left_out)):
        for log in group:
            before, after = (predict(physics, log).errors_m[:, -1].mean() for physics in (start, fitted))
            print(f"{before:7.2f} m {after:7.2f} m  {role:8}  {log.name}")
    print(f"Drive this car with --set env.car={arguments.out}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m manege.envs.driving.car.fit", description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG.csv")
    parser.add_argument("--car", required=True, help=f"the car to start from: {', '.join(CAR_NAMES)} or a JSON file")
    parser.add_argument("--out", type=Path, default=Path("car.json"), metavar="FILE", help="default: %(default)s")
    parser.add_argument(
        "--check", nargs="+", type=Path, default=[], metavar="LOG.csv", help="logs to replay, but leave out of the fit"
    )
    parser.add_argument(
        "--from-scratch", action="store_true", help="start from the model's default constants, and not from the car's"
    )
    try:
        _fit(parser.parse_args(argv))
    except (ValueError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
