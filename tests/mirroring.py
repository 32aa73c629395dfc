"""What the tests of the wandb mirror share."""

import json
from pathlib import Path

import pytest
from commands import CUE
from wandb_server import WandbServer

from manege.training.runs.checkpoint_manager import CheckpointManager

SHORT = f"{CUE} run.eval_every=0 run.checkpoint_every=32 -n 128 --run-dir run"


@pytest.fixture
def server(monkeypatch):
    with WandbServer() as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server
    assert not server.unknown


def history(server):
    (run,) = server.runs.values()
    return [json.loads(line) for line in run.lines("wandb-history.jsonl")]


def versions(server, kind="model"):
    artifacts = list(server.artifacts.values())
    return [one for one in artifacts if one.spec["artifactTypeName"] == kind and one.state == "COMMITTED"]


def aliases(server):
    """The step of the checkpoint that each alias stands for."""
    committed = versions(server)
    assert len({artifact.collection for artifact in committed}) <= 1
    return {
        alias: json.loads(artifact.spec["metadata"])["step"] for artifact in committed for alias in artifact.aliases
    }


def after_each_save(monkeypatch, action):
    """Training goes on once `action(step)` has returned."""
    add = CheckpointManager.add

    def add_and_act(self, facts, *more):
        add(self, facts, *more)
        action(facts["step"])

    monkeypatch.setattr(CheckpointManager, "add", add_and_act)


def client_files(server):
    """What the client has left in its cache, its staging folder and its folder of runs."""
    return [file for file in Path(server.environment()["WANDB_DIR"]).rglob("*") if file.is_file()]
