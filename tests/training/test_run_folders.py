"""A run folder's links, pointers and drafts, and what happens when it cannot be written."""

import errno
import json
import os
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import evaluate, files_under, place, read_json, train
from strangers import CARTPOLE, edit_manifests

import manege
from manege.agents.common.checksums import checksum
from manege.training.common.tree import save_tree
from manege.training.runs import files
from manege.training.runs.checkpoint import Checkpoint
from manege.training.runs.metrics import read_rows

SHORT = f"{CARTPOLE} run.eval_every=0 algo.n_epochs=1 -n 32"
pytestmark = pytest.mark.usefixtures("no_curves")


@pytest.fixture
def run():
    """A finished run, and beside it a folder of the user's own that looks like one."""
    assert train(f"{SHORT} --run-dir run") == 0
    shutil.copytree("run", "outside", symlinks=True)
    Path("outside/victim").write_text("precious")
    return Path("run")


@pytest.mark.parametrize("make_link", [os.symlink, os.link])
def test_resuming_writes_through_no_link(run, make_link):
    names = [".status.json.partial", ".config.yaml.partial", ".metrics.jsonl.partial", ".curves.png.partial"]
    for name in names + ([".lock", "metrics.jsonl", "status.json"] if make_link is os.link else []):
        (run / name).unlink(missing_ok=True)
        make_link(Path("outside/victim").absolute(), run / name)
    (run / ".demos.partial").symlink_to("../outside")
    (run / "my-notes").symlink_to("../outside")  # no part of a run
    before = files_under("outside")
    assert train("--resume run -n 48") == 0
    assert files_under("outside") == before and (run / "my-notes").is_symlink() and not list(run.glob(".*.partial"))


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("metrics.jsonl", "victim"),
        ("config.yaml", "config.yaml"),
        (".lock", "victim"),
        ("videos", "."),
        ("status.json", "not-there-yet"),
        ("inputs/0123/town.xodr", "victim"),
        ("checkpoints", "checkpoints"),
        ("checkpoints/best", "checkpoints/step-000000000032"),
        ("checkpoints/step-000000000032/policy.safetensors", "checkpoints/best/policy.safetensors"),
    ],
)
def test_a_link_out_of_the_folder_is_refused_even_with_trust(run, name, target, capsys):
    files.remove(run / name)
    (run / name).parent.mkdir(parents=True, exist_ok=True)
    (run / name).symlink_to(Path("outside", target).absolute())
    before = files_under("outside")
    for command, flags in (
        (train, "--resume run -n 48"),
        (train, "--resume run -n 48 --run-dir copy"),
        (train, "--init-from run"),
        (evaluate, "run/checkpoints/best --episodes 1"),
    ):
        assert command(f"{flags} --trust") == 2 and f"{name} is a link that leads out" in capsys.readouterr().err
    assert files_under("outside") == before and not Path("copy").exists()


def test_a_link_by_way_of_another_a_pointer_file_and_a_pipe_are_refused(run):
    (run / "other").mkdir()
    (run / "other/town.xodr").symlink_to("../../outside/victim")
    for name, make, words in (
        ("inputs", lambda path: path.symlink_to("other"), "leads out"),
        ("checkpoints/best", lambda path: path.write_text("../../outside/checkpoints/best"), "leads out"),
        ("wandb.json", os.mkfifo, "a pipe"),
    ):
        files.remove(run / name)
        make(run / name)
        with pytest.raises(manege.InputError, match=words):
            manege.load_policy("run")
        files.remove(run / name)


def test_a_manifest_cannot_name_a_file_outside_its_checkpoint(run):
    edit_manifests({"files": {"../../../outside/victim": checksum(Path("outside/victim"))}})
    with pytest.raises(manege.InputError, match="not one of a checkpoint's own"):
        Checkpoint(place(32))


def test_only_numbers_are_read_from_metrics():
    rows = [{"global_step": 1, "a": 2.5, "b": {"_type": "image-file", "path": "/a"}}, {"global_step": "x"}]
    Path("metrics.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert read_rows(Path("metrics.jsonl")) == [{"global_step": 1, "a": 2.5}]


def test_on_windows_pointer_files_stand_for_the_links(run, monkeypatch):
    """Also in a run that began on Linux. Windows cannot rename anything onto a link to a folder."""
    replace = Path.replace

    def replace_as_windows(path, target):
        if Path(target).is_dir():
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_as_windows)
    monkeypatch.setattr(files, "ON_WINDOWS", True)
    assert train("--resume -n 64") == 0
    assert (run / "checkpoints/latest").read_text() == place(64).name and Path("runs/last").read_text() == "../run"
    assert train("--resume -n 80") == 0 and manege.load_policy("run/checkpoints/best").model.num_timesteps == 80


def test_a_bare_resume_names_the_earlier_runs_that_did_not_finish(capsys):
    for folder in ("runs/first", "elsewhere/second", "runs/finished", "elsewhere/last"):
        assert train(f"{SHORT} --run-dir {folder}") == 0
        if folder in ("runs/first", "elsewhere/second"):  # as a kill leaves it
            Path(folder, "status.json").write_text(
                json.dumps(read_json(f"{folder}/status.json") | {"status": "running"})
            )
    capsys.readouterr()
    assert train("--resume") == 0
    output = "".join(capsys.readouterr())
    assert "--resume runs/first" in output and "--resume elsewhere/second" in output and "runs/finished" not in output

    assert train("--resume runs/first") == 0 and train("--resume elsewhere/second") == 0 and train("--resume") == 0
    assert "have not finished" not in "".join(capsys.readouterr())


def test_a_failed_save_gives_its_true_cause_and_leaves_no_file(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            Checkpoint.write(Path("step"), {}, {"policy": np.zeros(1000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    with pytest.raises(FileNotFoundError):
        save_tree(Path("gone/policy.safetensors"), np.zeros(1))
    with pytest.raises(manege.RunError, match="float128"):
        save_tree(Path("policy.safetensors"), np.zeros(1, np.longdouble))
    assert not list(tmp_path.iterdir())


def test_a_link_in_place_of_a_methods_report_file_is_refused(run):
    (run / "league.png").symlink_to(Path("outside/victim").absolute())
    with pytest.raises(manege.InputError, match="is a link that leads out"):
        manege.load_policy("run")
