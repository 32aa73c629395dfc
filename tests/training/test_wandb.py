"""The mirror, through the real client and a server on loopback."""

import json
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from commands import CUE, GAIL, evaluate, files_under, final_state, launch, read_json, train, wait_for
from mirroring import SHORT, after_each_save, aliases, client_files, history, versions
from mirroring import server as server
from wandb_server import KEY

import manege
from manege.envs.driving.map.towns import town_opendrive
from manege.training.config.run import RunSettings
from manege.training.runs.checkpoint import Checkpoint
from manege.training.runs.folder import RunFolder
from manege.training.runs.metrics import read_rows
from manege.training.tracking.account import Account, wandb_mode
from manege.training.tracking.mirror import Mirror
from manege.training.tracking.remote import RemoteRun


@pytest.mark.slow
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
    for version in versions(server):  # as earlier releases wrote it
        metadata = json.loads(version.spec["metadata"])
        version.spec["metadata"] = json.dumps({key: metadata[key] for key in ("step", "identity", "score", "demos")})
    assert manege.load_policy(f"tester/{name}").model.num_timesteps == best
    assert (
        evaluate(f"https://forge.coreweave.com/wandb/tester/demo/runs/{run.name}?nw=1 --episodes 1 --town test-0") == 0
    )
    assert train(f"--resume tester/{name} -n 384") == 0
    np.testing.assert_equal(final_state(f"runs/{run.name}"), final_state("alone"))
    assert [row["global_step"] for row in history(server) if "gail/reward" in row] == list(range(64, 385, 64))
    assert aliases(server)["latest"] == 384 and "recording" not in capfd.readouterr().out
    assert len(read_rows(Path(f"runs/{run.name}/metrics.jsonl"))) == 6
    assert all(artifact.aliases for artifact in server.artifacts.values() if artifact.state == "COMMITTED")
    assert not client_files(server) and not list(Path("runs").glob("*/.wandb-*"))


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


@pytest.mark.slow
def test_a_league_goes_on_exactly_from_wandb_and_its_table_is_mirrored(server):
    flags = (
        "--algo ppo --env toys:Duel-v0 --n-envs 4 --set run.eval_episodes=4 run.threads=1 algo.n_steps=10 "
        "algo.batch_size=40 algo.learning_rate=0.01 algo.league.snapshot_every=40 algo.league.size=3 "
        "run.eval_every=80 run.checkpoint_every=80"
    )
    assert train(f"{flags} -n 480 --wandb off --run-dir alone") == 0
    assert train(f"{flags} -n 240 --run-dir first") == 0
    (name,) = server.runs
    assert server.blobs[f"/run/{name}/league.png"] == Path("first/league.png").read_bytes()

    assert train(f"--resume tester/{name} -n 480 --run-dir second") == 0
    np.testing.assert_equal(final_state("second"), final_state("alone"))
    assert json.loads(server.blobs[f"/run/{name}/league.json"]) == read_json("alone/league.json")
    assert server.blobs[f"/run/{name}/league.png"] == Path("second/league.png").read_bytes()
    assert [row["global_step"] for row in history(server) if "league/table" in row] == [240, 480]


@pytest.mark.slow
@pytest.mark.parametrize("is_known_to_have_existed", [True, False])
def test_a_deleted_wandb_run_is_replaced_on_resuming(server, is_known_to_have_existed, caplog):
    """A folder that was recorded offline and synced learns of the deletion only from the server's 409."""
    assert train(f"{SHORT} --wandb {'online' if is_known_to_have_existed else 'offline'}") == 0
    old = f"manege/{read_json('run/wandb.json')['id']}"
    server.delete_run(old)
    assert train("--resume run -n 160 --wandb online") == 0
    assert list(server.runs) == [f"manege/{read_json('run/wandb.json')['id']}"] != [old]
    assert aliases(server) == {"latest": 160, "best": 160} and "gone from wandb" in caplog.text
    assert [row["global_step"] for row in history(server)] == [32, 64, 96, 128, 160]
    assert (("UpsertBucket", 409) in server.requests) != is_known_to_have_existed


@pytest.mark.slow
def test_a_wandb_run_that_is_deleted_during_training_is_replaced(server, monkeypatch):
    def delete_it(step):
        if step == 64:
            wait_for(lambda: aliases(server).get("latest") == 64)
            server.delete_run(next(iter(server.runs)))

    after_each_save(monkeypatch, delete_it)
    assert train(SHORT) == 0
    assert list(server.runs) == [f"manege/{read_json('run/wandb.json')['id']}"] and len(server.deleted_runs) == 1
    assert aliases(server) == {"latest": 128, "best": 128}
    assert [row["global_step"] for row in history(server)] == [32, 64, 96, 128]


def test_an_unknown_run_is_bad_input(server, capsys):
    assert train("--resume tester/demo/absent") == 2
    assert "tester/demo/absent" in capsys.readouterr().err and not Path("runs").exists()


def test_a_user_who_is_not_logged_in_is_told_so(server, monkeypatch, capsys):
    monkeypatch.delenv("WANDB_API_KEY")
    assert train(SHORT) == 0 and not Path("run/wandb.json").exists()
    assert "not mirrored, since you are not logged in" in "".join(capsys.readouterr().out.splitlines()[:4])
    assert train(f"{CUE} --wandb online") == 2 and train("--resume tester/demo/abc") == 2
    assert capsys.readouterr().err.count("wandb login") == 2 and not server.requests


NO_CONNECTIONS = """
import os, sys

def forbid(event, _):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "subprocess.Popen"):
        os._exit(9)

sys.addaudithook(forbid)
"""


def test_the_client_finds_a_fresh_login_and_the_project_of_wandb_init(server, monkeypatch):
    """The login is for the hosted service, so the helper is ended if it tries to connect or to start a program."""
    Path("guard").mkdir()
    Path("guard/sitecustomize.py").write_text(NO_CONNECTIONS)
    monkeypatch.setenv("PYTHONPATH", str(Path("guard").absolute()))
    for name in ("WANDB_API_KEY", "WANDB_BASE_URL", "WANDB_MODE"):
        monkeypatch.delenv(name)
    Path(server.environment()["NETRC"]).write_text(f"machine api.forge.coreweave.com login user password {KEY}\n")
    (settings := Path(server.environment()["WANDB_DIR"], "wandb", "settings")).parent.mkdir()
    settings.write_text("[default]\nproject = mine\n")
    assert Mirror(RunSettings()).status_line(RunFolder(Path("run"))) == "wandb: mirrored to the project mine."


@pytest.mark.parametrize(
    ("setting", "client", "expected"),
    [
        ("auto", "online", "online"),
        ("online", "disabled", "off"),
        ("offline", "disabled", "off"),
        ("online", "offline", "offline"),
        ("off", "offline", "off"),
    ],
)
def test_a_stored_run_never_overrules_the_mode_of_the_client(setting, client, expected):
    assert wandb_mode(setting, Account(client)) == expected


@pytest.mark.slow
def test_a_stored_online_run_calls_no_one_while_wandb_is_disabled(server, monkeypatch, capsys):
    assert train(f"{SHORT} --wandb off") == 0
    Path("run/config.yaml").write_text(re.sub("wandb: .*", "wandb: online", Path("run/config.yaml").read_text()))
    monkeypatch.setenv("WANDB_MODE", "disabled")
    assert train("--resume run -n 160") == 0
    assert "not mirrored, since WANDB_MODE" in capsys.readouterr().out and not server.requests
    assert train("--resume run --wandb online") == 0 and server.requests  # the command's own word outranks it


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("me/my-project/a1b2", ("me", "my-project", "a1b2")),
        ("https://wandb.ai/me/my%20project/runs/a1b2/overview?x=1", ("me", "my project", "a1b2")),
        ("https://forge.coreweave.com/wandb/me/demo/runs/a1b2", ("me", "demo", "a1b2")),
        ("https://forge.coreweave.com/wandb/me/demo/groups/g/runs/a1b2/files?nw=1", ("me", "demo", "a1b2")),
        ("https://forge.coreweave.com/wandb/wandb/demo/runs/a1b2", ("wandb", "demo", "a1b2")),
        ("https://wandb.ai/wandb/demo/runs/a1b2", ("wandb", "demo", "a1b2")),
        ("https://wandb.ai/me/d%C3%A9mo/runs/a1b2", ("me", "démo", "a1b2")),
        ("runs/first/checkpoints", None),
        ("../me/run", None),
        ("/tmp/me/run", None),
    ],
)
def test_names_of_wandb_runs_are_told_from_paths(text, expected):
    assert RemoteRun.named(text) == expected
