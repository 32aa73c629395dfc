import codecs
from pathlib import Path

import pytest
import yaml
from commands import train
from hypothesis import given
from hypothesis import strategies as st

from manege import InputError
from manege.training.config.recipes import all_recipes
from manege.training.config.resolve import continued, resolve
from manege.training.config.text import parse_assignment, read_yaml, to_yaml

CLEAN = "algo:\n  learning_rate: 0.0001\n  gail_loss: logistic\nrun:\n  steps: 1000000\n  wandb: 'off'\n"


def from_file(content):
    Path("mine.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return resolve("ppo_gail", "carla", config="mine.yaml")


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-16"),
        ("# réglages\n" + CLEAN).encode("cp1252"),
        CLEAN.replace("0.0001", "1e-4").replace("1000000", "1e6").replace("'off'", "off"),
        CLEAN.replace("0.0001", "'1E-4'").replace("1000000", "1_000_000"),
        CLEAN.upper(),
        CLEAN.replace("  ", "\t").replace("learning_rate", "learning-rate"),
        "---\nenv:\nalgo.learning_rate: !!float 1e-4\nrun.steps: 1e6\nrun.wandb: OFF\n...\n",
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(content):
    assert from_file(content) == from_file(CLEAN) != from_file("")


def test_flags_outrank_the_file_which_outranks_the_preset_and_the_recipe():
    Path("mine.yaml").write_text("algo: {gamma: 0.5, n_epochs: 7, policy_kwargs: {net_arch: [8]}}")
    algo = resolve("PPO-GAIL", "Carla", "Paper", "mine.yaml", {"algo.gamma": 0.25}).settings.algo
    assert (algo["gamma"], algo["n_epochs"], algo["n_steps"], algo["gae_lambda"]) == (0.25, 7, 2048, 0.9)
    assert algo["policy_kwargs"]["net_arch"] == [8] and algo["policy_kwargs"]["activation_fn"] == "ReLU"


@pytest.mark.parametrize(
    ("recipe", "preset"), [(r, preset) for r in all_recipes() for preset in r.presets], ids=lambda v: str(v[:2])
)
@pytest.mark.slow
def test_a_printed_config_gives_the_same_settings(recipe, preset, capsys):
    env = recipe.environment or "CartPole-v1"
    assert train(f"--algo {recipe.algorithm} --env {env} --preset {preset} -n 1e8 --seed 7 --print-config") == 0
    Path("printed.yaml").write_text(capsys.readouterr().out)
    assert resolve(None, None, config="printed.yaml") == resolve(
        recipe.algorithm, env, preset, changes={"run.steps": 10**8, "run.seed": 7}
    )


def test_a_run_that_takes_after_a_small_one_has_no_more_workers_than_environments():
    teacher = resolve("ppo", "football", changes={"run.n_envs": 1, "run.workers": 0})
    assert continued(teacher, {}).run.workers == 1 < resolve("ppo", "football").run.workers


texts = st.text(max_size=12) | st.sampled_from(["1e5", "OFF", "010", "1:30", "null", "2026-01-01", "a\tb", "a\xa0b"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
    max_leaves=8,
)


@given(st.dictionaries(texts, values, max_size=4))
def test_what_is_written_reads_back_here_and_in_pyyaml(content):
    Path("written.yaml").write_text(to_yaml(content), encoding="utf-8")
    assert read_yaml(Path("written.yaml")) == content == yaml.safe_load(to_yaml(content))


@given(st.text("a1e.-_:[]{}&*!,'\"#| \n<", max_size=20))
def test_any_value_after_set_is_read_or_refused_by_name(text):
    try:
        assert parse_assignment(f"algo.x={text}")[0] == "algo.x"
    except InputError as error:
        assert "algo.x" in str(error)
