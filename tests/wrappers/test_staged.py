"""A batch whose environments are in different stages."""

import numpy as np
import pytest

import manege

STAGES = [{"score": "win"}, {"score": "doubling"}]


@pytest.mark.parametrize("opponent", ["expert", "self"])
def test_a_game_that_refuses_illegal_moves_changes_stage_one_table_at_a_time(opponent):
    venv = manege.make_vec_env("doudizhu", n_envs=4, seed=0, stages=STAGES, opponent=opponent)
    venv.reset()
    venv.set_attr("stage", 1)
    running = []
    for _ in range(200):
        venv.step(np.stack(venv.env_method("expert_action")))
        running.append(sorted(venv.unwrapped.simulator.simulators))
    assert [0, 1] in running and running[-1] == [1]


def test_a_staged_game_is_in_turns_only_if_its_stages_are():
    in_turns, alone = (manege.make_vec_env("doudizhu", stages=STAGES, opponent=other) for other in ("self", "expert"))
    assert in_turns.get_attr("side_key") == ["side"] and not alone.has_attr("side_key")
