import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from commands import GAIL, train
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import manege
from manege.agents.demos.foreign.convert import detect_format, merge
from manege.agents.demos.store import DemonstrationError

CARTPOLE = gym.make("CartPole-v1")


def converted(path, env=CARTPOLE):
    merge([detect_format(Path(path))], Path("store"), env.observation_space, env.action_space)
    return manege.Demonstrations("store")


def save_npz(path="demos.npz", **changes):
    arrays = {
        "obs": np.arange(28.0).reshape(7, 4),
        "acts": np.array([0, 1, 1, 0, 1]),
        "indices": np.array([2]),
    } | changes
    np.savez_compressed(path, **{key: array for key, array in arrays.items() if array is not None})
    return path


@pytest.mark.parametrize(("name", "episodes", "mean"), [("cartpole.npz", 57, 473.05), ("cartpole_arrow", 3, 449.0)])
def test_imitations_files_are_cut_into_episodes_that_obey_cartpole(data, name, episodes, mean):
    pytest.importorskip("pyarrow")
    store = converted(data / "demos" / name)
    assert len(store.episodes) == episodes and np.mean([e["return"] for e in store.episodes]) == pytest.approx(
        mean, abs=0.01
    )
    indices = np.r_[440:480, len(store) - 1]
    steps, following = store.read(indices), store.read_following(indices)[0]
    physics = CARTPOLE.unwrapped
    for observation, action, expected in zip(steps.observations, steps.actions, following):
        physics.reset()
        physics.state = observation.astype(float)
        np.testing.assert_allclose(physics.step(action)[0], expected, atol=1e-5)


def test_bc_learns_cartpole_from_imitations_file(data):
    assert (
        train(
            "--algo bc --env CartPole-v1 -n 1e5 --set run.eval_every=0 --run-dir run --demos",
            data / "demos" / "cartpole.npz",
        )
        == 0
    )
    assert manege.run_evaluation("run", episodes=16)["summary"]["return"]["mean"] > 400


@pytest.mark.parametrize(
    "changes",
    [{}, {"obs": np.asfortranarray(np.arange(28.0).reshape(7, 4))}, {"acts": np.array([[0.0], [1], [1], [0], [1]])}],
)
def test_an_npz_reads_however_its_arrays_were_laid_out(changes):
    steps = converted(save_npz(**changes)).read(range(5))
    assert steps.observations[:, 0].tolist() == [0, 4, 12, 16, 20] and steps.actions.tolist() == [0, 1, 1, 0, 1]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"obs": np.zeros((7, 3))}, "float64 3, but the environment's are float 4"),
        ({"obs": np.zeros((6, 4))}, "indices"),
        ({"obs": np.full((7, 4), np.nan)}, "NaN"),
        ({"obs": np.array([{}] * 7)}, "pickled"),
        ({"acts": np.array([0, 1, 1, 0, 2])}, "not all in Discrete"),
        ({"acts": np.array([0, 0.5, 1, 0, 1])}, "not all in Discrete"),
        ({"acts": None}, "no array 'acts'"),
    ],
)
def test_a_wrong_npz_is_refused_and_leaves_nothing(changes, cause, capsys):
    assert train(f"--algo bc --env CartPole-v1 --demos {save_npz(**changes)}") == 2
    assert cause in capsys.readouterr().err and [path.name for path in Path().iterdir()] == ["demos.npz"]


@given(st.data())
def test_an_npz_with_any_byte_changed_or_cut_is_read_or_refused(data):
    content = bytearray(Path(save_npz()).read_bytes())
    content[data.draw(st.integers(2, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    Path("demos.npz").write_bytes(content[: data.draw(st.sampled_from([len(content), len(content) // 2]))])
    try:
        episodes = list(detect_format(Path("demos.npz")).episodes(CARTPOLE.observation_space, CARTPOLE.action_space))
    except DemonstrationError as error:
        assert "demos.npz" in str(error)
    else:
        assert [episode.actions.tolist() for episode in episodes] == [[0, 1], [1, 0, 1]]


def test_a_pickle_is_refused_unread_with_the_way_to_convert_it(capsys):
    class Trap:
        def __reduce__(self):
            return Path("sprung").touch, ()

    Path("demos.npz").write_bytes(pickle.dumps(Trap()))
    assert train("--algo bc --env CartPole-v1 --demos demos.npz") == 2
    assert "serialize.save" in capsys.readouterr().err and not Path("sprung").exists()


class Colour(gym.ObservationWrapper):
    """Minari stores only such images as JPEG."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Dict(
            env.observation_space.spaces | {"image": gym.spaces.Box(0, 255, (36, 36, 3), np.uint8)}
        )

    def observation(self, observation):
        return observation | {"image": observation["image"].repeat(3, axis=2)}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])
@pytest.mark.parametrize("with_images", [False, True])
def test_minari_data_sets_read_as_minari_reads_them(storage, with_images, monkeypatch, tmp_path):
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    env = Colour(gym.make("toys:Cue-v0", shown="dict")) if with_images else gym.make("toys:Cue-v0", continuous=True)
    buffers = []
    for seed in range(11):
        observations, actions = [env.reset(seed=seed)[0]], []
        for _ in range(3):
            actions.append(env.unwrapped.expert_action())
            observations.append(env.step(actions[-1])[0])
        stacked = (
            {key: np.stack([row[key] for row in observations]) for key in observations[0]}
            if with_images
            else np.stack(observations)
        )
        ends = {"terminations": [False] * 3, "truncations": [False, False, True]}
        buffers.append(EpisodeBuffer(observations=stacked, actions=np.stack(actions), rewards=[1.0, 2, seed], **ends))
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    dataset = minari.create_dataset_from_buffers("cue/expert-v0", buffers, data_format=storage, **spaces)

    store, last = converted(tmp_path / "minari/cue/expert-v0", env), dataset[10]
    steps = store.read([30, 31, 32])
    np.testing.assert_equal(
        steps.observations, {k: v[:3] for k, v in last.observations.items()} if with_images else last.observations[:3]
    )
    np.testing.assert_equal((steps.actions, steps.rewards), (last.actions, last.rewards))
    if not with_images:
        assert train("--algo bc --env toys:Cue-v0 --set env.continuous=true -n 1 --demos cue/expert-v0") == 0


def test_hgails_folders_give_the_birdviews_that_the_small_world_draws():
    large, small = (manege.make_env("carla", town="train-0", birdview_size=size) for size in (192, 48))
    folder, expected = Path("gail_experts/route_00/ep_00"), []
    (folder / "birdview_masks").mkdir(parents=True)
    columns = {"state": {}, "actions": {}}
    observations = [env.reset(seed=0)[0] for env in (large, small)]
    for step in range(120):
        action = large.expert_action()
        columns["state"][step], columns["actions"][step] = observations[0]["state"].tolist(), action.tolist()
        Image.fromarray(observations[0]["birdview"].transpose(1, 2, 0)).save(
            folder / "birdview_masks" / f"{step:04d}_00.png"
        )
        expected.append((observations[1], action))
        observations = [env.step(action)[0] for env in (large, small)]
    (folder / "episode.json").write_text(json.dumps(columns))

    assert train(f"{GAIL} -n 64 --demos gail_experts --run-dir run") == 0
    steps = manege.Demonstrations("run/demos").read(range(120))
    np.testing.assert_equal(steps.actions, [action for _, action in expected])
    np.testing.assert_equal(steps.observations["state"], [observation["state"] for observation, _ in expected])
    ours, theirs = (
        np.array([observation["birdview"] for observation, _ in expected]) > 0,
        steps.observations["birdview"] > 0,
    )
    assert ((ours & theirs).sum((0, 2, 3)) / (ours | theirs).sum((0, 2, 3)) > 0.75).all()


def test_hgails_folders_give_cameras_and_the_sparse_route_too(capsys):
    keys = {"town": "train-0", "observations": ["birdview", "cameras", "cmd", "state", "traj", "traj_plot"]}
    large = manege.make_env("carla", birdview_size=192, camera_width=192, camera_height=108, **keys)
    small, folder = manege.make_env("carla", **keys), Path("gail_experts/route_00/ep_00")
    theirs, ours = ([env.reset(seed=0)[0], *(env.step([1, 0])[0] for _ in range(29))] for env in (large, small))
    columns = {key: {step: seen[key].tolist() for step, seen in enumerate(theirs)} for key in ("state", "cmd", "traj")}

    def save(name, images, ending=""):
        (folder / name).mkdir(parents=True)
        for step, image in enumerate(images):
            Image.fromarray(image.transpose(1, 2, 0)).save(folder / name / f"{step:04d}{ending}.png")

    save("birdview_masks", [seen["birdview"] for seen in theirs], "_00")
    (folder / "episode.json").write_text(json.dumps(columns | {"actions": {step: [1, 0] for step in range(30)}}))
    flags = f"--preset cameras {GAIL} run.eval_every=0 algo.gan.widths=[2] -n 64 --demos gail_experts --run-dir run"
    assert train(flags) == 2 and "evaluate.py expert --env carla --preset cameras" in capsys.readouterr().err
    for first, name in ((0, "central_rgb"), (3, "left_rgb"), (6, "right_rgb")):
        save(name, [seen["cameras"][first : first + 3] for seen in theirs])
    assert train(flags) == 0
    read = manege.Demonstrations("run/demos").read(range(30)).observations
    errors = {key: np.abs(read[key] - np.array([seen[key] for seen in ours], float)).mean() for key in read}
    assert errors["cameras"] < 2 and errors["traj_plot"] < 0.05 and errors["traj"] == errors["cmd"] == 0
