"""The mirror, through the real client and a server on loopback."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from commands import CUE, GAIL, evaluate, files_under, final_state, launch, read_json, train, wait_for
from wandb_server import KEY, WandbServer

import manege
from manege.envs.driving.towns import town_opendrive
from manege.training.runs.checkpoint import Checkpoint
from manege.training.runs.metrics import read_rows
from manege.training.tracking.account import wandb_mode
from manege.training.tracking.remote import RemoteRun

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


def aliases(server):
    """The step of the checkpoint that each alias stands for."""
    committed = [artifact for artifact in server.artifacts.values() if artifact.spec["artifactTypeName"] == "model"]
    assert len({artifact.collection for artifact in committed}) <= 1
    return {
        alias: json.loads(artifact.spec["metadata"])["step"] for artifact in committed for alias in artifact.aliases
    }


def test_a_run_is_mirrored_and_goes_on_exactly_on_a_machine_with_no_files(server, capfd):
    Path("mine.xodr").write_bytes(town_opendrive("train-5"))
    flags = f"{GAIL} --town mine.xodr --set run.eval_every=64"
    assert train(f"{flags} -n 384 --wandb off --run-dir alone") == 0
    assert not server.requests
    assert train(f"{flags} run.video_every=1e6 -n 256 --wandb-project demo --run-dir first") == 0

    ((name, run),) = server.runs.items()
    assert run.state == "finished" and json.loads(run.fields["config"])["algo"]["value"]["gamma"] == 0.95
    assert [row["global_step"] for row in history(server) if "gail/reward" in row] == [64, 128, 192, 256]
    assert any("eval/video" in row for row in history(server)) and any(path.endswith(".mp4") for path in server.blobs)
    best = Checkpoint(Path("first/checkpoints/best")).step
    assert aliases(server) == {"latest": 256, "best": best}
    assert KEY not in "".join(capfd.readouterr()) and not any(
        KEY.encode() in content for content in files_under(".").values()
    )

    shutil.rmtree("first")
    Path("mine.xodr").unlink()
    assert manege.load_policy(f"tester/{name}").model.num_timesteps == best
    assert evaluate(f"https://wandb.ai/tester/demo/runs/{run.name}?nw=1 --episodes 1 --town test-0") == 0
    assert train(f"--resume tester/{name} -n 384") == 0
    np.testing.assert_equal(final_state(f"runs/{run.name}"), final_state("alone"))
    assert [row["global_step"] for row in history(server) if "gail/reward" in row] == list(range(64, 385, 64))
    assert aliases(server)["latest"] == 384 and "recording" not in capfd.readouterr().out
    assert len(read_rows(Path(f"runs/{run.name}/metrics.jsonl"))) == 6


@pytest.mark.slow
def test_a_failed_upload_is_reported_and_made_up(server, caplog):
    server.fail(400, 1, "CreateArtifactManifest")
    assert train(SHORT) == 0
    assert "upload of a checkpoint failed" in caplog.text and aliases(server) == {"latest": 128, "best": 128}


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["outage", "hanging upload"])
def test_trouble_neither_stalls_nor_ends_training_and_is_made_up_on_resuming(server, trouble, caplog):
    if trouble == "outage":
        server.fail(503, 10**6)
    else:
        server.uploads_flow.clear()
    assert train(f"{SHORT} --set run.wandb_timeout=6") == 0
    assert read_json("run/status.json")["status"] == "finished" and not aliases(server)
    assert "does not have all of this run yet" in caplog.text

    server.fail(503, 0)
    server.uploads_flow.set()
    assert train("--resume run --set run.wandb_timeout=60") == 0
    assert aliases(server) == {"latest": 128, "best": 128}
    assert [row["global_step"] for row in history(server)] == [32, 64, 96, 128]


@pytest.mark.slow
def test_a_pre_empted_run_uploads_its_last_checkpoint_and_an_older_folder_catches_up(server):
    assert train(SHORT) == 0
    shutil.copytree("run", "older", symlinks=True)
    process = launch("--resume run -n 1e9 --set run.checkpoint_every=1e9 run.log_every=320")
    wait_for(lambda: len(history(server)) > 4, process)
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=60)
    step = read_json("run/status.json")["step"]
    assert process.returncode == 143 and aliases(server)["latest"] == step

    assert train(f"--resume tester/{next(iter(server.runs))} --run-dir older -n {step} --wandb off") == 0
    np.testing.assert_equal(final_state("older"), final_state("run"))


@pytest.mark.slow
def test_an_older_folder_does_not_replace_later_work_and_an_outage_does_not_stop_a_local_run(server, caplog):
    assert train(SHORT) == 0
    shutil.copytree("run", "older", symlinks=True)
    assert train("--resume run -n 256") == 0 and train("--resume older -n 160") == 0
    name, other = server.runs
    assert "ahead of this folder" in caplog.text
    assert [manege.load_policy(f"tester/{run}").model.num_timesteps for run in (name, other)] == [256, 160]

    server.fail(400, 10**6)
    assert train(f"--resume tester/{name} --run-dir run -n 288 --wandb off") == 0
    assert "Going on from its folder here" in caplog.text and final_state("run")["step"] == 288


def test_offline_writes_files_for_wandb_sync_and_calls_no_one(server):
    assert train(f"{SHORT} --wandb offline") == 0
    assert not server.requests
    assert list(
        Path(server.environment()["WANDB_DIR"]).glob(f"wandb/offline-*/run-{read_json('run/wandb.json')['id']}.wandb")
    )


def test_an_unknown_run_is_bad_input(server, capsys):
    assert train("--resume tester/demo/absent") == 2
    assert "tester/demo/absent" in capsys.readouterr().err and not Path("runs").exists()


def test_auto_is_online_only_for_a_user_who_is_logged_in(server, monkeypatch, capsys):
    monkeypatch.delenv("WANDB_MODE")
    assert wandb_mode("auto") == "online"
    monkeypatch.delenv("WANDB_API_KEY")
    assert train(SHORT) == 0 and not Path("run/wandb.json").exists()
    assert train(f"{CUE} --wandb online") == 2 and train("--resume tester/demo/abc") == 2
    assert capsys.readouterr().err.count("wandb login") == 2 and not server.requests
    Path(server.environment()["NETRC"]).write_text(
        f"machine {server.url.removeprefix('http://')} login user password {KEY}\n"
    )
    assert wandb_mode("auto") == "online"
    monkeypatch.setenv("WANDB_MODE", "disabled")
    assert wandb_mode("auto") == "off"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("me/my-project/a1b2", ("me", "my-project", "a1b2")),
        ("https://wandb.ai/me/my%20project/runs/a1b2/overview?x=1", ("me", "my project", "a1b2")),
        ("runs/first/checkpoints", None),
        ("../me/run", None),
        ("/tmp/me/run", None),
    ],
)
def test_names_of_wandb_runs_are_told_from_paths(text, expected):
    assert RemoteRun.named(text) == expected
