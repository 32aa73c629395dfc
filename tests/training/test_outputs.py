"""The files that a user names."""

import errno
import json
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from commands import CUE, evaluate, files_under, read_json, train

import manege
from manege.training.runs.folder import RunFolder

PLAY = "--env toys:Cue-v0 --episodes 2"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home := tmp_path_factory.mktemp("outputs"))
        assert train(f"{CUE} run.video_every=32 run.eval_every=32 -n 32 --run-dir runs/first") == 0
    return home / "runs"


@pytest.fixture
def run(trained):
    shutil.copytree(trained, "runs", symlinks=True)
    return Path("runs/first")


@pytest.mark.parametrize(("flags", "stem"), [("", "comparison"), ("--json o.json", "o")])
def test_a_picture_that_nobody_named_takes_an_unused_name(flags, stem):
    Path(f"{stem}.png").write_text("mine")
    assert evaluate(f"expert random {PLAY} {flags}") == 0
    assert Path(f"{stem}.png").read_text() == "mine" and Path(f"{stem}-2.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "flags",
    [
        "--json runs/first/config.yaml",
        "--json runs/last/metrics.jsonl",
        "--json runs/first/wandb.json",  # which it has yet to write
        "--json runs/first/checkpoints/best/manifest.json",
        "--json alone/manifest.json",
        "--json link.json",
        "--plot runs/last/curves.png",
        "--video runs/first/videos/step-000000000032.mp4",
        "--export runs/first/checkpoints/best/policy.zip",
        "--record runs/first/demos",
    ],
)
def test_no_output_replaces_a_runs_own_file(run, flags, capsys):
    shutil.copytree(run / "checkpoints/best", "alone")
    Path("link.json").symlink_to(run / "status.json")
    before = files_under(".")
    assert evaluate(f"expert {PLAY} {flags}") == 2 and "the run's own files" in capsys.readouterr().err
    assert files_under(".") == before


def test_every_file_that_a_run_knows_of_is_kept_from_outputs(run):
    own = [path for path in vars(RunFolder(run)).values() if isinstance(path, Path) and path != run]
    assert not [path for path in {*own, *run.rglob("*")} if evaluate(f"expert {PLAY} --json", path) != 2]


def test_the_python_functions_refuse_a_runs_own_files_too(run):
    with pytest.raises(manege.InputError, match="the run's own files"):
        manege.run_evaluation(run, episodes=1, video=run / "videos/step-000000000032.mp4")
    with pytest.raises(manege.InputError, match="the run's own files"):
        manege.run_evaluation(run, episodes=1, record=run / "demos")
    with pytest.raises(manege.InputError, match="the run's own files"):
        manege.export_policy(manege.load_policy(run), run / "checkpoints/best/policy.zip")


def test_new_files_may_lie_in_a_run_and_be_replaced(run):
    (run / "test.json").write_text("earlier")
    (run / "test.json").chmod(0o600)
    assert evaluate("runs/last --episodes 2 --video runs/last/test.mp4 --json runs/last/test.json") == 0
    assert len(read_json(run / "test.json")["episodes"]) == 2 and (run / "test.mp4").stat().st_size > 500
    assert stat.S_IMODE((run / "test.json").stat().st_mode) == 0o600


def test_a_project_with_its_own_config_is_no_run():
    Path("checkpoints").mkdir()
    Path("config.yaml").touch()
    assert evaluate(f"expert {PLAY} --json checkpoints/result.json") == 0


@pytest.mark.parametrize(
    ("flag", "name"), [("json", "a.json"), ("plot", "a.png"), ("video", "a.mp4"), ("export", "a.zip")]
)
def test_a_link_and_a_pipe_are_written_through(run, flag, name):
    Path("target").write_text("earlier")
    Path(f"link-{name}").symlink_to("target")
    assert evaluate(f"{run} --episodes 1 --{flag} link-{name}") == 0
    assert Path(f"link-{name}").is_symlink() and Path("target").stat().st_size > 200

    os.mkfifo(name)
    # Without a writer that holds the pipe open, opening it to read would block.
    with Path(name).open("r+b", buffering=0) as holder, Path(name).open("rb") as pipe, ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read)
        with holder:
            assert evaluate(f"{run} --episodes 1 --{flag} {name}") == 0
        assert received.result()[:4] == Path("target").read_bytes()[:4]
    assert Path(name).is_fifo()


def test_a_link_in_a_run_is_not_followed_out_of_it(run, capsys):
    Path("mine").write_text("kept")
    (run / "test.json").symlink_to("../../mine")
    (run / "results").symlink_to("../..")
    for name in ("test.json", "results/mine"):
        assert evaluate(f"expert {PLAY} --json runs/last/{name}") == 2 and "link out of" in capsys.readouterr().err
    assert Path("mine").read_text() == "kept"


def test_json_on_stdout_has_that_to_itself(capfd):
    Path("stdout").symlink_to("/dev/stdout")  # so that a fault could not replace the system's own link
    assert evaluate(f"expert random {PLAY} --json stdout") == 0
    printed = capfd.readouterr()
    assert [result["policy"] for result in json.loads(printed.out)] == ["expert", "random"]
    assert "return" in printed.err and not list(Path().glob("*.png"))


def test_two_names_of_one_file_are_refused(capsys):
    Path("b.png").symlink_to("a.json")
    assert evaluate(f"expert {PLAY} --json a.json --plot b.png") == 2 and "Two outputs" in capsys.readouterr().err


def test_no_room_for_temporary_files_is_one_message_too(monkeypatch, capsys):
    def fail(*_, **__):
        raise FileNotFoundError(errno.ENOENT, "No usable temporary directory found in ['/tmp']")

    monkeypatch.setattr("tempfile.mkdtemp", fail)
    assert evaluate(f"expert {PLAY} --video a.mp4") == 1 and "No usable temporary" in capsys.readouterr().err


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EIO])
def test_a_write_that_fails_gives_its_cause_and_keeps_the_earlier_file(number, monkeypatch, capsys):
    def fail(_):
        raise OSError(number, os.strerror(number))

    Path("a.json").write_text("earlier")
    monkeypatch.setattr(os, "fsync", fail)
    assert evaluate(f"expert {PLAY} --json a.json") == 1
    message = capsys.readouterr().err
    assert f"a.json cannot be written ({os.strerror(number)})" in message
    assert ("Make room" in message) == (number == errno.ENOSPC)
    assert files_under(".") == {Path("a.json"): b"earlier"}
