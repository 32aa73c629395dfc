"""Which versions of CARLA's server and client can be used, and whether two different ones work together."""

import logging
import os
import re
import subprocess
import sys

from ..server_settings import Address, ServerError

log = logging.getLogger(__name__)

OLDEST, FIRST_ON_UNREAL_5 = (0, 9, 14), (0, 10, 0)
SUPPORTED = "0.9.14, 0.9.15 or 0.9.16"
START_S = 30.0  # for the trial's Python to start and import `carla`
_RELEASE = re.compile(r"(\d+)\.(\d+)\.(\d+)")
# Reads a frame, the blueprints and a bounding box, whose messages have changed between versions. It changes nothing.
_TRIAL = """
import os, sys, carla
client = carla.Client(sys.argv[1], int(sys.argv[2]), worker_threads=2)
client.set_timeout(float(sys.argv[3]))
world = client.get_world()
world.get_blueprint_library()
for actor in list(world.get_actors())[:1]:
    actor.bounding_box
os._exit(0)
"""


def check_versions(address: Address, server: str, client: str, timeout_s: float) -> None:
    """Raise `ServerError` unless manege can use this server through this client.

    A self-built server or client names a commit, as `294096eb1-dirty` does, so two names that differ may mean the
    same protocol. If they do not, the client crashes its whole process. So such a pair is tried in a child process.
    """
    pair = f"The CARLA server at {address} has version {server[:40]}, and the client {client[:40]}."
    for release in filter(None, map(_release, (server, client))):
        if release >= FIRST_ON_UNREAL_5:
            raise ServerError(
                f"{pair} CARLA 0.10 cannot import OpenDRIVE, and has other towns, cars and physics than manege is "
                f"fitted to. Use {SUPPORTED} for both."
            )
        if release < OLDEST:
            raise ServerError(
                f"{pair} Before 0.9.14, CARLA cannot set a vehicle's speed, and labels parked cars differently. "
                f"Use {SUPPORTED} for both."
            )
    if server == client:
        return
    if not _work_together(address, timeout_s):
        raise ServerError(
            f"{pair} That client fails on this server. Install the client from the server's PythonAPI/carla/dist "
            "folder, or build it for this Python, or start a server of the client's version."
        )
    log.warning(f"{pair} They passed a short trial. If the client crashes later, install the server's own.")


def _release(version: str) -> tuple[int, ...] | None:
    """Return the release that a version such as `0.9.15-12-gb67ba6c3` begins with; None for a bare commit."""
    match = _RELEASE.match(version)
    return tuple(map(int, match.groups())) if match else None


def _work_together(address: Address, timeout_s: float) -> bool:
    command = [sys.executable, "-c", _TRIAL, address.host, str(address.port), str(timeout_s)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}  # CARLA's own scripts add it to `sys.path`
    try:
        trial = subprocess.run(command, env=environment, capture_output=True, timeout=START_S + timeout_s)
    except subprocess.TimeoutExpired:
        return False
    return trial.returncode == 0
