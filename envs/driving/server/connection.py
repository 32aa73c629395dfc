"""The client of one CARLA server: connecting, loading maps, and holding the server in synchronous mode."""

import logging
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import carla
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from ...common.batch import SimulatorLost
from ..server_settings import Address, ServerError, parse_address
from ..settings import DrivingSettings
from ..world import STEP_S
from .versions import check_versions

log = logging.getLogger(__name__)

FIRST_ANSWER_S = 15.0
RETRY_S = 0.5
BUSY_WAIT_S = 3.0
SUBSTEP_S, N_SUBSTEPS = 0.01, 10  # CARLA needs their product to be at least `STEP_S`
STREAMED_M = 650.0  # as on the leaderboard: how far around the ego car a large map is loaded, and its actors are awake


def connect(address: Address, timeout_s: float) -> Any:
    """Return a new client. A client that has lost its server never reconnects."""
    try:
        socket.create_connection(address, timeout_s).close()  # the client itself would only time out
        client = carla.Client(*address, worker_threads=2)
        client.set_timeout(timeout_s)
        version = client.get_server_version()
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or f"no CARLA answered in {timeout_s:g} s"
        raise ServerError(
            f"The CARLA server at {address} does not answer ({cause}). Start it, wait until it has loaded, "
            "and check the address."
        ) from None
    check_versions(address, version, client.get_client_version(), timeout_s)
    return client


def check_restart_command(settings: DrivingSettings) -> None:
    command = _restart_command(settings)
    if command and shutil.which(command[0]) is None:
        raise ServerError(
            f"There is no program {command[0]!r} to restart the server at {settings.server[0]}. "
            "Give env.server_restart as a list, with the program first and each argument by itself."
        )


def revive(settings: DrivingSettings) -> None:
    """Run the user's restart command, if there is one, and wait for the lost server to answer again."""
    address, deadline = parse_address(settings.server[0]), time.monotonic() + settings.server_patience
    if command := _restart_command(settings):
        # The command may be the server itself, so it has a session of its own and need not end.
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        process = subprocess.Popen(command, start_new_session=True, **quiet)  # type: ignore[call-overload]
        with suppress(subprocess.TimeoutExpired):
            if status := process.wait(settings.server_timeout):
                log.warning(f"The restart command of the server at {address} ended with status {status}.")
    stop = stop_after_delay(deadline - time.monotonic())
    retry = Retrying(retry=retry_if_exception_type(ServerError), stop=stop, wait=wait_fixed(RETRY_S), reraise=True)
    retry(connect, address, min(settings.server_timeout, FIRST_ANSWER_S))


def _restart_command(settings: DrivingSettings) -> list[str]:
    host, port = parse_address(settings.server[0])
    return [word.replace("{host}", host).replace("{port}", str(port)) for word in settings.server_restart]


class Connection:
    """A client that controls the server only after `acquire`, so several can be open if one at a time does."""

    def __init__(self, settings: DrivingSettings) -> None:
        self.settings, self.address = settings, parse_address(settings.server[0])
        self.client = connect(self.address, min(settings.server_timeout, FIRST_ANSWER_S))
        self.timeout_s = settings.server_timeout
        self.client.set_timeout(self.timeout_s)
        self.world: Any = None  # set between `acquire` and `release`
        self.is_lost = False
        self._original: tuple[Any, Any] | None = None  # the server's settings and weather, to restore on release

    def refuse_if_busy(self) -> None:
        """Raise if another client is ticking the server. One that pauses over `BUSY_WAIT_S` goes unnoticed."""
        world = self.client.get_world()
        if not world.get_settings().synchronous_mode:
            return
        try:
            for _ in range(2):  # the first frame may be an old one
                world.wait_for_tick(BUSY_WAIT_S)
        except RuntimeError:
            return
        raise ServerError(f"The CARLA server at {self.address} is in use by another client. Give another server.")

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turn the client's errors into `SimulatorLost`. A dead server and a frozen one both show as a timeout."""
        if self.is_lost:
            raise SimulatorLost(f"The CARLA server at {self.address} was lost or closed. Make a new environment.")
        try:
            yield
        except RuntimeError as error:
            self.is_lost = _is_timeout(error)
            cause = "no longer answers" if self.is_lost else f"failed ({error})"
            raise SimulatorLost(f"The CARLA server at {self.address} {cause}.") from None

    def load_map(self, name: str) -> str:
        """Load one of the server's own maps, unless it is loaded already, and return its OpenDRIVE text."""
        if _base_name(self.client.get_world().get_map().name) != _base_name(name):
            maps = self._map_names()
            try:
                self._call_with_long_timeout(self.client.load_world, maps.get(_base_name(name), name))
            except RuntimeError as error:
                if _is_timeout(error):
                    raise
                choices = f": {', '.join(sorted(maps.values()))}" if maps else ""
                raise ServerError(
                    f"The CARLA server at {self.address} cannot load the map {name!r} ({error}). Give an .xodr file, a "
                    f"built-in town or one of its maps{choices}."
                ) from None
        return str(self.client.get_world().get_map().to_opendrive())

    def load_opendrive(self, text: str) -> None:
        if self.client.get_world().get_map().to_opendrive().split() != text.split():
            self._call_with_long_timeout(self.client.generate_opendrive_world, text)

    def acquire(self, is_large_map: bool) -> None:
        """Put the server in synchronous mode, so that it advances only when this client ticks.

        On a large map any step may load a tile, so it may take as long as loading a map.
        """
        self.timeout_s = max(self.settings.server_timeout, self.settings.server_patience * is_large_map)
        self.client.set_timeout(self.timeout_s)
        world = self.client.get_world()
        if world.get_settings().synchronous_mode:
            log.warning(f"The server at {self.address} was left waiting by an earlier client. Loading its map anew.")
            world = self._call_with_long_timeout(self.client.reload_world)
        self.world, self._original = world, (world.get_settings(), world.get_weather())
        wanted = world.get_settings()
        wanted.synchronous_mode, wanted.fixed_delta_seconds = True, STEP_S
        wanted.substepping, wanted.max_substep_delta_time, wanted.max_substeps = True, SUBSTEP_S, N_SUBSTEPS
        wanted.no_rendering_mode = not (self.settings.camera or self.settings.has_cameras)
        wanted.tile_stream_distance = wanted.actor_active_distance = STREAMED_M
        if hasattr(wanted, "spectator_as_ego"):  # new in 0.9.15
            wanted.spectator_as_ego = False  # or the tiles around the spectator are loaded too
        world.apply_settings(wanted)
        world.tick()  # the client sees no actor before the first tick

    def release(self) -> None:
        if self._original is not None:
            (settings, weather), self._original = self._original, None
            self.world.set_weather(weather)
            self.world.apply_settings(settings)
        self.world = None

    def close(self) -> None:
        self.client = self.world = None
        self.is_lost = True

    def _map_names(self) -> dict[str, str]:
        try:
            return {_base_name(name): name.rpartition("/")[2] for name in self.client.get_available_maps()}
        except RuntimeError as error:  # the names only improve an error message
            if _is_timeout(error):
                raise
            return {}

    def _call_with_long_timeout(self, load: Any, *arguments: Any) -> Any:
        self.client.set_timeout(self.settings.server_patience)
        try:
            return load(*arguments)
        finally:
            self.client.set_timeout(self.timeout_s)


def _is_timeout(error: RuntimeError) -> bool:
    return str(error).startswith("time-out")


def _base_name(map_name: str) -> str:
    return map_name.rpartition("/")[2].lower()
