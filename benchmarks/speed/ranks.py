"""`ppo` on `carla`, on two ranks of one thread each, beside one such process. They meet on loopback."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch.distributed as dist

from manege.training.runs.metrics import read_rows

from .commands import TRAIN
from .timing import Row

FLAGS = "--algo ppo --env carla --wandb off --run-dir run --set run.threads=1 run.eval_every=0 run.video_every=0"
STEPS, REPEATS = 24_576, 3


def steps_per_second(n_ranks: int, scale: int) -> float:
    """The environments and the minibatch are `scale` times the recipe's."""
    listener = socket.create_server(("127.0.0.1", 0))  # torchrun's own store would listen on every interface
    port = listener.getsockname()[1]
    store = dist.TCPStore("127.0.0.1", port, None, True, wait_for_workers=False, master_listen_fd=listener.detach())
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(store.port), "TORCHELASTIC_USE_AGENT_STORE": "True"}
    shared = os.environ | meeting | {"WORLD_SIZE": str(n_ranks), "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
    sizes = f"algo.batch_size={256 * scale} run.n_envs={64 * scale} run.steps={STEPS * scale} run.log_every=1"
    with tempfile.TemporaryDirectory() as folder:
        command = [*TRAIN, *FLAGS.split(), *sizes.split()]
        processes = [
            subprocess.Popen(command, cwd=folder, env=shared | {"RANK": str(rank)}, stdout=subprocess.DEVNULL)
            for rank in range(n_ranks)
        ]
        if any([process.wait() for process in processes]):  # noqa: C419 (all must end before the folder goes)
            raise SystemExit("A rank has failed.")
        first, *_, last = read_rows(Path(folder) / "run" / "metrics.jsonl")
    return (last["global_step"] - first["global_step"]) / (last["time/seconds"] - first["time/seconds"])


def compare() -> Iterator[Row]:
    rounds = [[steps_per_second(*case) for case in ((1, 1), (2, 2), (2, 1))] for _ in range(REPEATS)]
    one, doubled, shared = map(list, zip(*rounds))
    yield Row("two ranks, each with the recipe's sizes", "one process", "steps/s", doubled, one)
    yield Row("two ranks that share the recipe's sizes", "one process", "steps/s", shared, one)
