"""Running a function as two gloo ranks, on loopback."""

import os
import socket
from pathlib import Path

import torch as th
import torch.distributed as dist
from commands import FORKS, train

from manege.agents.common import ranks
from manege.training.common.tree import load_tree, save_tree
from manege.training.loop.callbacks.timetable import Timetable


def _as_rank(rank, port, function, arguments):
    variables = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    variables |= {"TORCHELASTIC_USE_AGENT_STORE": True, "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
    os.environ.update({name: str(value) for name, value in variables.items()})
    with Path(f"errors-{rank}").open("w") as file:
        os.dup2(file.fileno(), 2)
        raise SystemExit(function(*arguments))


class Ranks:
    """What torchrun does, but its own store would listen on every interface."""

    def __init__(self, function, *arguments):
        listener = socket.create_server(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        self.store = dist.TCPStore(
            "127.0.0.1", port, None, True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
        self.processes = [FORKS.Process(target=_as_rank, args=(rank, port, function, arguments)) for rank in (0, 1)]
        for process in self.processes:
            process.start()

    def statuses(self):
        for process in self.processes:
            process.join(120)
            process.kill()
        return [process.exitcode for process in self.processes]


def errors(rank):
    return Path(f"errors-{rank}").read_text()


def _train_and_show(flags):
    """Each rank leaves its last weights."""
    end = Timetable._on_training_end

    def show(self):
        save_tree(Path(f"weights-{ranks.rank()}"), self.model.policy.state_dict())
        end(self)

    Timetable._on_training_end = show
    return train(flags)


def assert_the_ranks_end_equal(flags):
    assert Ranks(_train_and_show, flags).statuses() == [0, 0], errors(0) + errors(1)
    th.testing.assert_close(load_tree(Path("weights-0")), load_tree(Path("weights-1")), rtol=0, atol=0)
