"""What a run sends to wandb and keeps there, and which files may travel."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from commands import CUE, GAIL, evaluate, final_state, launch, place, read_json, train, wait_for
from mirroring import SHORT, after_each_save, aliases, client_files, versions
from mirroring import server as server

import manege
from manege.training.runs.checkpoint import Checkpoint
from manege.training.runs.folder import RunFolder
from manege.training.tracking.artifacts import ArtifactSender
from manege.training.tracking.contents import checkpoint_files, files_in, require_run_file, stage_run
from manege.training.tracking.link import Link
from manege.training.tracking.remote import RemoteRun

# A buffer that grows by 2.6 MB from save to save, to 21 MB.
BUFFERED = (
    "--algo dqn --env toys:Cue-v0 --n-envs 8 -n 8000 --set env.shown=image algo.policy=MlpPolicy "
    "algo.policy_kwargs.net_arch=[4] algo.buffer_size=10000 algo.learning_starts=100 algo.train_freq=25 "
    "algo.gradient_steps=1 algo.learning_rate=0.001 "
    "run.checkpoint_every=1000 run.eval_every=1000 run.eval_episodes=2 run.threads=1"
)
OFFLINE_MANIFEST = "wandb/offline-run-*/files/run-folder/checkpoints/latest/manifest.json"


def read_step(manifest):
    with suppress(FileNotFoundError):  # it is being replaced
        return read_json(manifest)["step"]


def sync_elsewhere(server):
    """From another working folder, with nothing of the first machine's but the offline folders."""
    home = Path(server.environment()["WANDB_DIR"])
    for session in home.glob("wandb/offline-run-*"):
        shutil.copytree(session, Path("elsewhere/wandb", session.name))
    for path in (*home.iterdir(), Path("run")):
        shutil.rmtree(path)
    sessions = sorted(session.absolute() for session in Path("elsewhere/wandb").iterdir())
    subprocess.run([sys.executable, "-m", "wandb", "sync", *sessions], cwd=home, check=True)


@pytest.mark.slow
def test_old_versions_go_but_for_those_that_a_user_marked_or_that_are_not_the_mirrors(server, monkeypatch):
    def mark(step):
        wait_for(lambda: aliases(server).get("latest") == step)
        (version,) = [one for one in versions(server) if "latest" in one.aliases]
        if marks := {32: "aliases", 64: "tags", 96: "registries"}.get(step):
            getattr(version, marks).append("paper")
        if step == 128:
            version.spec = version.spec | {"runName": "another"}

    after_each_save(monkeypatch, mark)
    assert train(f"{SHORT} -n 224") == 0
    assert [json.loads(version.spec["metadata"])["step"] for version in versions(server)] == [32, 64, 96, 128, 224]
    assert len(server.artifacts) == 8


@pytest.mark.slow
def test_a_large_buffer_is_kept_once_and_not_sent_at_each_save(server, monkeypatch):
    after_each_save(monkeypatch, lambda step: wait_for(lambda: aliases(server).get("latest") == step))
    assert train(f"{BUFFERED} --run-dir run") == 0
    size = (place(8000) / "training.safetensors").stat().st_size
    sent = [count for path, count in server.received if path.endswith("training.safetensors") and count > 1e6]
    assert size > 20e6 and sent[-1] == size and sum(sent) < 2 * size  # at each save, it would be 4.5 times
    assert server.stored_bytes() < 1.05 * size and not client_files(server)

    name = f"tester/{next(iter(server.runs))}"
    assert manege.load_policy(name).model.num_timesteps == Checkpoint(Path("run/checkpoints/best")).step
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).rglob("training.safetensors"))
    assert train(f"--resume {name} --wandb off --run-dir moved") == 0
    np.testing.assert_equal(final_state("moved"), final_state("run"))


@pytest.mark.slow
def test_a_killed_run_goes_on_exactly_from_a_buffer_that_is_older_than_its_policy(server):
    flags = f"{BUFFERED} algo.exploration_initial_eps=0.5 algo.exploration_final_eps=0.5 -n 1e9"
    process = launch(f"{flags} --run-dir run")
    try:
        wait_for(lambda: versions(server, "run"), process)
        buffer_step = json.loads(versions(server, "run")[0].spec["metadata"])["step"]
        wait_for(lambda: aliases(server).get("latest", 0) > buffer_step, process)
    finally:
        process.kill()
        process.communicate()
    wait_for(lambda: not list(Path("run").glob(".wandb-*")))
    shutil.rmtree("run")
    (name,), total = server.runs, aliases(server)["latest"] + 2000  # beyond every policy that wandb holds

    assert train(f"--resume tester/{name} -n {total} --run-dir moved") == 0
    assert train(f"{flags} -n {total} --wandb off --run-dir alone") == 0
    np.testing.assert_equal(final_state("moved"), final_state("alone"))
    best = Checkpoint(Path("alone/checkpoints/best")).step
    assert list(server.runs) == [name] and aliases(server) == {"latest": total, "best": best}


@pytest.mark.slow
def test_an_offline_run_is_synced_on_another_machine_and_resumes_from_wandb(server):
    assert train(f"{SHORT} --set run.eval_every=32 algo.learning_rate=0.01 --wandb offline") == 0
    assert train("--resume run -n 192") == 0
    assert not server.requests
    assert [file.name for file in client_files(server)].count("training.safetensors") == 1
    assert not Path(server.environment()["WANDB_DATA_DIR"], "artifacts").exists()
    shutil.copytree("run", "kept", symlinks=True)

    sync_elsewhere(server)
    assert train(f"--resume tester/{next(iter(server.runs))} --wandb off --run-dir moved") == 0
    np.testing.assert_equal(final_state("moved"), final_state("kept"))
    best = [Checkpoint(Path(run, "checkpoints/best")).identity for run in ("moved", "kept")]
    assert best[0] == best[1]


@pytest.mark.slow
def test_a_killed_offline_run_is_synced_with_its_demonstrations_and_goes_on_online(server, capfd):
    process = launch(f"{GAIL} run.checkpoint_every=64 run.eval_every=0 -n 1e9 --wandb offline --run-dir run")
    home = Path(server.environment()["WANDB_DIR"])
    try:
        for _ in range(2):  # a second copy shows that the first was announced to the client
            seen = {read_step(file) for file in home.glob(OFFLINE_MANIFEST)} | {None}
            wait_for(lambda seen=seen: {read_step(file) for file in home.glob(OFFLINE_MANIFEST)} - seen, process)
    finally:
        process.kill()
        process.communicate()
    wait_for(lambda: not list(Path("run").glob(".wandb-*")))
    (step,) = map(read_step, home.glob(OFFLINE_MANIFEST))

    sync_elsewhere(server)
    (name,) = server.runs
    assert evaluate(f"tester/{name} --episodes 1 --town test-0") == 0
    assert train(f"--resume tester/{name} -n {step + 64} --wandb online --run-dir moved") == 0
    shown = capfd.readouterr().out
    assert f"resumed at step {step:,}" in shown and "recording" not in shown
    assert list(server.runs) == [name] and aliases(server)["latest"] == step + 64 and versions(server, "dataset")


@pytest.mark.slow
def test_an_artifact_with_a_stray_name_or_a_reference_is_refused(server, capsys):
    assert train(SHORT) == 0
    (name,), (version,) = server.runs, versions(server)
    manifest = json.loads(server.blobs[f"/manifest/{version.id}"])
    Path("private.txt").write_text("mine")
    entry = manifest["contents"]["config.yaml"]
    for stray in ({"wandb.json": entry}, {"inputs/a/b": entry | {"ref": Path("private.txt").absolute().as_uri()}}):
        server.blobs[f"/manifest/{version.id}"] = json.dumps(
            manifest | {"contents": manifest["contents"] | stray}
        ).encode()
        assert train(f"--resume tester/{name} --run-dir moved") == 2
        assert next(iter(stray)) in capsys.readouterr().err and not Path("moved").exists()


@pytest.mark.parametrize(
    "name",
    [
        "../config.yaml",
        "/config.yaml",
        "act.py",
        "demos/../../x",
        "inputs/a/..",
        "inputs/a/..\\..\\x",
        "checkpoints/best",
    ],
)
def test_only_the_names_of_a_run_folder_are_downloaded(name):
    require_run_file("inputs/0123456789ab/my town.xodr")
    with pytest.raises(ValueError, match="not the name of a file of a run"):
        require_run_file(name)


def test_an_upload_follows_no_link_out_of_the_run_folder():
    assert train(f"{CUE} -n 32 --run-dir run") == 0
    folder, private = RunFolder(Path("run")), Path("private").absolute()
    (folder.inputs / "a").mkdir(parents=True)
    private.mkdir()
    for file in (private / "key", folder.inputs / "a" / "town.xodr"):
        file.write_text("text")
    (folder.inputs / "a" / "key").symlink_to(private / "key")
    (folder.inputs / "b").symlink_to(private)
    folder.demos.symlink_to(private)
    assert list(files_in(folder, folder.inputs)) == ["inputs/a/town.xodr"] and not files_in(folder, folder.demos)

    (place(32) / "policy.safetensors").unlink()
    (place(32) / "policy.safetensors").symlink_to(private / "key")
    with pytest.raises(FileNotFoundError, match="link out of the run folder"):
        stage_run(folder, checkpoint_files(Checkpoint(place(32)), True), 32, Path("upload"))


def test_the_cache_keeps_only_the_present_best_of_a_run(monkeypatch):
    steps = iter([32, 64])

    def download(self, path, purpose):
        place(next(steps), path).mkdir(parents=True)
        return RunFolder(path)

    monkeypatch.setattr(RemoteRun, "download", download)
    for _ in range(2):
        kept = RemoteRun("me", "demo", "a1b2").cached_best()
    assert list(Path(os.environ["XDG_CACHE_HOME"]).rglob("step-*")) == [place(64, kept.path)]


def test_a_later_best_policy_on_wandb_stays_until_the_resumed_run_has_come_as_far():
    assert train(f"{CUE} -n 64 --run-dir run") == 0

    def due(best_step):
        sender = ArtifactSender(RunFolder(Path("run")), Link("id", "project"), None, Path(), print, best_step)
        return [version.key for version in sender._due(is_last=False)]

    assert "best" in due(64) and due(900) == ["latest"]
