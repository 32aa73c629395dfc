"""The log of a drive: a CSV file with a row for each tick, in CARLA's frame.

The controls of a row act from that row to the next. The gear is optional, and 0 is neutral.
"""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from bs4 import UnicodeDammit

MAX_FILE_MB = 20  # four hours at 20 Hz
MIN_DURATION_S = 3.0  # the longest replay
MIN_TICK_S, MAX_TICK_S = 0.001, 1.0
DELIMITERS = ",;\t| "
MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")

# Each column's range, and the cure for a value outside it.
COLUMNS = {
    "t": (-1e10, 1e10, "Give the time in seconds."),
    "x": (-1e7, 1e7, "Give the position in metres."),
    "y": (-1e7, 1e7, "Give the position in metres."),
    "yaw": (-1e6, 1e6, "Give the yaw in radians."),
    "speed": (-0.5, 150, "Give the speed in m/s, of a drive that never reverses."),
    "throttle": (0, 1, "Give it as CARLA's VehicleControl has it."),
    "steer": (-1, 1, "Give it as CARLA's VehicleControl has it."),
    "brake": (0, 1, "Give it as CARLA's VehicleControl has it."),
    "gear": (0, 20, "Give 0 for neutral, in a drive that never reverses."),
}
REQUIRED = tuple(COLUMNS)[:-1]


class LogError(ValueError):
    """A log cannot be used. The message gives the file, the line, the cause and the cure."""


class Log(NamedTuple):
    name: str
    t: np.ndarray  # (n,) s, from 0
    x: np.ndarray  # m
    y: np.ndarray
    yaw: np.ndarray  # rad, unwrapped
    speed: np.ndarray  # m/s
    controls: np.ndarray  # (n, 3) throttle, steer and brake
    gear: np.ndarray  # NaN where it is not known

    @classmethod
    def from_rows(cls, name: str, rows: Sequence[Sequence[float]] | np.ndarray) -> "Log":
        """Each row has the values of `COLUMNS`."""
        table = np.array(rows, float)
        t, x, y, yaw, speed, *_, gear = table.T.copy()
        return cls(name, t - t[0], x, y, np.unwrap(yaw), np.maximum(speed, 0), table[:, 5:8].copy(), gear)


def write_log(path: Path, log: Log) -> None:
    table = np.column_stack(log[1:])
    np.savetxt(
        path, table, fmt=["%.5f"] * len(REQUIRED) + ["%.0f"], delimiter=",", header=",".join(COLUMNS), comments=""
    )


def read_log(path: Path) -> Log:
    """Read a log as a program or a spreadsheet saved it, or raise `LogError`."""
    try:
        line_numbers, cells = _read_cells(_read_lines(path))
        point = _decimal_mark(cell for row in cells for cell in row)
        rows = [[_number(*each, point, line) for each in zip(COLUMNS, row)] for line, row in zip(line_numbers, cells)]
        log = Log.from_rows(path.name, rows)
        _check_motion(log, line_numbers)
    except LogError as error:
        raise LogError(f"{path}: {error}") from None
    return log


def _read_lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            content = file.read((MAX_FILE_MB << 20) + 1)
    except OSError as error:
        raise LogError(f"it cannot be opened ({error.strerror}). Check the path.") from None
    if len(content) > MAX_FILE_MB << 20:
        raise LogError(f"it is larger than {MAX_FILE_MB} MB. Split it into several logs.")
    return re.split(r"\r*\n|\r", UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or "")


def _split(line: str, delimiter: str, number: int) -> list[str]:
    try:
        cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error as error:
        raise LogError(f"line {number} is not CSV ({error}). Save the log as a CSV file.") from None
    return [cell.strip() for cell in cells]


def _column_names(line: str, delimiter: str, number: int) -> list[str]:
    return _split(line.lstrip("# ").lower(), delimiter, number)  # NumPy starts a header with "# "


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Return the header's line number, its delimiter and its names. A title or notes may stand above it."""
    candidates = [
        (number, delimiter, _column_names(line, delimiter, number))
        for number, line in enumerate(lines[:100], 1)
        for delimiter in DELIMITERS
    ]
    number, delimiter, names = max(candidates, key=lambda candidate: len(set(candidate[2]) & set(REQUIRED)))
    if missing := [name for name in REQUIRED if name not in names]:
        cause = "is not a header" if len(missing) == len(REQUIRED) else f"has no column {', '.join(missing)}"
        raise LogError(f"line {number} {cause}. A log is a CSV file with the header {','.join(COLUMNS)}.")
    if repeated := [name for name in COLUMNS if names.count(name) > 1]:
        raise LogError(f"line {number} has the column {repeated[0]} twice. Remove one.")
    return number, delimiter, names


def _read_cells(lines: list[str]) -> tuple[list[int], list[list[str]]]:
    """Return the line number of each row, and its cells in the order of `COLUMNS`."""
    header, delimiter, names = _find_header(lines)
    n_needed = max(names.index(name) for name in REQUIRED) + 1
    line_numbers, rows = [], []
    for number, line in enumerate(lines[header:], header + 1):
        cells = _split(line.rstrip("\x1a"), delimiter, number)
        if not any(cells) or line.startswith("# ") or line == lines[header - 1]:  # "#N/A" is no comment
            continue
        if len(cells) < n_needed or any(cells[len(names) :]):
            raise LogError(f"line {number} has {len(cells)} values, and the header {len(names)}. Mend or remove it.")
        by_name = dict(zip(names, cells))
        line_numbers.append(number)
        rows.append([by_name.get(name, "") for name in COLUMNS])
    if not rows:
        raise LogError(f"there are no rows after the header in line {header}. Log at least {MIN_DURATION_S:g} s.")
    return line_numbers, rows


def _decimal_mark(cells: Iterable[str]) -> str:
    """The mark that comes last in most numbers. The other one can then only group thousands."""
    return "," if np.sign([cell.rfind(",") - cell.rfind(".") for cell in cells]).sum() > 0 else "."


def _number(column: str, cell: str, point: str, line: int) -> float:
    if column not in REQUIRED and cell.lower() in MISSING:
        return math.nan
    text = cell.replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([^\w{point}+-]\d{{3}})+([{point}]\d*)?", text):
        text = re.sub(rf"[^\d{point}-]", "", text)
    if not re.fullmatch(rf"[-+]?(\d+[{point}]?\d*|[{point}]\d+)([eE][-+]?\d+)?", text):
        raise LogError(f"line {line}: {column} is {cell[:40]!r}, which is not a number like 0{point}25. Mend the row.")
    value, (low, high, cure) = float(text.replace(",", ".")), COLUMNS[column]
    if not low <= value <= high:
        raise LogError(f"line {line}: {column} is {value:g}, outside {low:g} to {high:g}. {cure}")
    if column == "gear" and value % 1:
        raise LogError(f"line {line}: gear is {value:g}, which is not a whole number. {cure}")
    return value


def _check_motion(log: Log, line_numbers: list[int]) -> None:
    """Refuse a log whose columns contradict each other, as they do in other units or in two drives joined together."""

    def refuse(is_wrong: np.ndarray, message: str) -> None:
        if is_wrong.any():
            raise LogError(f"line {line_numbers[is_wrong.argmax() + 1]}: {message}")

    ticks_s, dx, dy = np.diff(log.t), np.diff(log.x), np.diff(log.y)
    refuse(ticks_s < MIN_TICK_S / 2, "t does not rise. Keep one drive in a file, with one row for each tick, in order.")
    refuse(ticks_s > MAX_TICK_S, f"t jumps by over {MAX_TICK_S:g} s. Give it in seconds, and split the log at a pause.")
    if log.t[-1] < MIN_DURATION_S:
        raise LogError(
            f"it ends in line {line_numbers[-1]}, after {log.t[-1]:.2f} s. Log at least {MIN_DURATION_S:g} s."
        )
    moved_m, expected_m = np.hypot(dx, dy), (log.speed[1:] + log.speed[:-1]) / 2 * ticks_s
    is_moving = np.maximum(moved_m, expected_m) > ticks_s  # faster than 1 m/s
    disagreements = {
        "the speed does not match the change in x and y. Give them in m/s and metres, and t in seconds.": (
            np.abs(moved_m - expected_m) > 0.3 * expected_m
        ),
        "the car does not move the way that it faces. Give the yaw in radians, in the same frame as x and y.": (
            dx * np.cos(log.yaw[1:]) + dy * np.sin(log.yaw[1:]) < 0.7 * moved_m
        ),
    }
    for message, disagrees in disagreements.items():
        if (disagrees & is_moving).sum() > 0.25 * is_moving.sum():  # a crash or a skid may upset a few rows
            refuse(disagrees & is_moving, message)
    refuse(moved_m > 2 * expected_m + 2, "the car jumps to another place. Split the log where the car was moved.")
