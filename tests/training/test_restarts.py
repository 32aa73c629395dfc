"""torchrun itself, which starts the ranks again when one dies."""

import os
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
import torch.distributed as dist
from commands import CUE, final_state, forked, learned, read_json, train
from two_ranks import Ranks

FLAGS = f"{CUE} run.eval_every=0 run.checkpoint_every=64 run.log_every=32 -n 256"
DIES_ONCE = """
import os, signal, sys
from manege.training.cli.train import main
from manege.training.loop.callbacks.timetable import Timetable

is_last_rank = int(os.environ["RANK"]) == int(os.environ["WORLD_SIZE"]) - 1
if is_last_rank and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    Timetable._on_step = lambda self: self.num_timesteps < 150 or os.kill(os.getpid(), signal.SIGKILL)
sys.exit(main())
"""


def _torchrun(n_ranks, flags):
    """Its store would listen on every interface, so it is given one on loopback to share."""
    from torch.distributed.run import main

    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    options = {"wait_for_workers": False, "multi_tenant": True, "master_listen_fd": listener.detach()}
    _store = dist.TCPStore("127.0.0.1", port, None, True, **options)
    os.environ["GLOO_SOCKET_IFNAME"] = socket.if_nameindex()[0][1]
    Path("dies_once.py").write_text(DIES_ONCE)
    with Path("printed").open("w") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
    launch = f"--master-addr 127.0.0.1 --master-port {port} --nproc-per-node {n_ranks} --max-restarts 1 dies_once.py"
    main(f"{launch} {flags}".split())


@pytest.mark.slow
def test_restarted_ranks_go_on_from_the_checkpoint_exactly():
    assert forked(_torchrun, 2, FLAGS) == 0
    (run,) = Path("runs").glob("ppo*")
    assert "resumed at step 128" in Path("printed").read_text()
    assert Ranks(train, f"{FLAGS} --run-dir alone").statuses() == [0, 0]
    np.testing.assert_equal(final_state(run), final_state("alone"))
    assert learned(run) == learned("alone")


@pytest.mark.slow
def test_so_does_a_single_process_with_a_folder_of_its_own_choice():
    assert forked(_torchrun, 1, f"{FLAGS} --run-dir run") == 0
    assert "resumed at step 128" in Path("printed").read_text() and read_json("run/status.json")["status"] == "finished"


def test_a_restart_never_takes_over_a_run_that_the_job_did_not_start(monkeypatch):
    assert train(f"{CUE} -n 32 --run-dir theirs") == 0
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    _store = dist.TCPStore("127.0.0.1", port, None, True, wait_for_workers=False, master_listen_fd=listener.detach())
    variables = {"TORCHELASTIC_USE_AGENT_STORE": True, "RANK": 0, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    assert [train(f"{CUE} -n 32 --run-dir theirs") for _ in range(2)] == [2, 2]
    assert [train(f"{CUE} -n 32 --run-dir ours") for _ in range(2)] == [0, 0]
