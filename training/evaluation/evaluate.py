"""`run_evaluation`: one policy on test episodes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ...agents.demos.store import DemonstrationError, DemonstrationWriter
from ...envs.common.batch import SimulatorGone, SimulatorLost
from ...wrappers.masks import MaskError
from ...wrappers.two_player.seated import OpponentVecEnv
from ...wrappers.vec.subproc.handle import WorkerError
from ..common.errors import InputError, RunError, as_input_error, user_path
from ..common.machine import thread_count, torch_threads
from ..common.seeds import first_seed
from ..config.evaluating import split_off_algo_keys
from ..inference.policy import Policy, load_policy
from ..runs.user_files import check_output_location, write_output
from ..trust.gate import Untrusted, trust_context
from .episodes import play_episodes
from .eval_config import EvalConfig, Opponent
from .eval_setup import make_eval_configs
from .recording import Recorder
from .summary import success_by, summarise
from .video import check_video_name, record_video

BUILT_IN = ("expert", "random")
USUAL_EPISODES = 100


def open_policy(policy: str | Path | Policy, device: str = "cpu") -> str | Policy:
    """A loaded policy, or the name of a built-in one."""
    if isinstance(policy, Policy):
        return policy
    return str(policy).lower() if str(policy).lower() in BUILT_IN else load_policy(policy, device)


def open_policies(names: Sequence[str], device: str) -> dict[str, str | Policy]:
    """A refusal for want of trust lists what all of them name, since one --trust answers it."""
    policies, refusals = {}, []
    for name in dict.fromkeys(names):
        try:
            policies[name] = open_policy(name, device)
        except Untrusted as refusal:
            refusals.append(str(refusal))
    if refusals:
        raise Untrusted("\n".join(refusals))
    return policies


def open_opponent(policy: str | Path | Policy | None, deterministic: bool, device: str = "cpu") -> Opponent | None:
    if policy is None:
        return None
    if (opened := open_policy(policy, device)) == "expert":
        raise InputError(
            "An expert cannot be the opponent. Name a run, or random; or leave it out to meet the game's own players."
        )
    return Opponent(_name(policy), opened if isinstance(opened, Policy) else None, deterministic)


def _name(policy: str | Path | Policy) -> str:
    return policy.settings.algorithm if isinstance(policy, Policy) else str(policy)


def apply_algo_keys(
    policies: list[str | Policy], changes: Mapping[str, Any]
) -> tuple[list[str | Policy], Mapping[str, Any]]:
    """The policies that can act otherwise take the `algo.*` keys. Returns the other changes too."""
    takers = [p for p in policies if isinstance(p, Policy) and p.plan.algorithm.acting_keys]
    if not takers:
        return policies, changes
    algo, others = split_off_algo_keys(changes)
    return [p.changed(algo) if isinstance(p, Policy) and p in takers else p for p in policies], others


def run_evaluation(
    policy: str | Path | Policy,
    env: str | None = None,
    *,
    preset: str | None = None,
    changes: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    seed: int = 0,
    deterministic: bool = True,
    video: str | Path | None = None,
    record: str | Path | None = None,
    opponent: str | Path | Policy | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """Play test episodes, and return what `evaluate.py --json` writes.

    :param policy: a RUN, a loaded policy, "expert" or "random".
    :param changes: to the environment, such as {"env.time_limit": 60}; or to the algorithm's acting keys.
    :param episodes: by default 100, or each episode of a benchmark once.
    :param video: a file for the first episode. It is played anew, so sampled actions differ.
    :param record: a new folder for the episodes as demonstrations. These are played in the training environment.
    :param opponent: for the other seat of a game for two. The seats change after each episode.
    :param trust: let the code, servers and files that someone else's run names take effect.
    """
    if record is not None:
        check_output_location(user_path(record), "--record")
    with trust_context(trust, env):
        (opened,), changes = apply_algo_keys([open_policy(policy)], changes or {})
        name, against = _name(policy), open_opponent(opponent, deterministic)
    eval_config = make_eval_configs({name: opened}, env, preset, changes, record is not None, against)[name]
    return evaluate(name, opened, eval_config, episodes, seed, deterministic=deterministic, video=video, record=record)


def evaluate(
    name: str,
    policy: str | Policy,
    eval_config: EvalConfig,
    n_episodes: int | None,
    seed: int,
    *,
    deterministic: bool = True,
    video: str | Path | None = None,
    record: str | Path | None = None,
) -> dict[str, Any]:
    n_fixed, remark = eval_config.benchmark()
    n_episodes = (n_fixed or USUAL_EPISODES) if n_episodes is None else n_episodes
    if n_episodes < 1 or seed < 0 or n_episodes % 1 or seed % 1:
        raise InputError(
            f"{n_episodes} episodes from seed {seed} cannot be played. Give whole numbers: at least 1, and 0 or more."
        )
    n_episodes, seed = int(n_episodes), int(seed)
    task, start = eval_config.task, first_seed(seed, "test" if record is None else "demonstration")
    start -= start % (n_fixed or 1)  # so that they are played in their order
    facts: dict[str, Any] = {
        "env": task.name,
        "simulator": eval_config.simulator,
        "seed": seed,
        "policy": name,
        "env_settings": eval_config.keys,
    } | ({"remark": remark} if remark else {})
    if limits := eval_config.wrappers.time_limits:
        facts["time_limit_wrappers"] = limits
    if isinstance(policy, Policy) and (keys := policy.plan.algorithm.acting_keys):
        facts["algo_settings"] = {key: policy.settings.algo[key] for key in keys}
    with _failures_explained(), ExitStack() as stack:
        venv = stack.enter_context(eval_config.open(min(n_episodes, eval_config.batch_size)))
        if isinstance(venv, OpponentVecEnv):
            facts["opponent"] = eval_config.opponent.name if eval_config.opponent else "random"
            start -= start % 2  # so that the policy has the first seat first
        stack.enter_context(torch_threads(thread_count(0, venv.observation_space)))
        player, callbacks = eval_config.player(policy, venv, start), []
        if video is not None:
            check_video_name(user_path(video))
            filmed_venv = eval_config.open_for_video(venv, stack)
        with ExitStack() as recording:
            if record is not None:
                with as_input_error(DemonstrationError):
                    writer = DemonstrationWriter(user_path(record), venv.observation_space, venv.action_space, facts)
                callbacks.append(Recorder(recording.enter_context(writer)))
            options: dict[str, Any] = {
                "deterministic": deterministic,
                "is_slow": bool(eval_config.servers) or eval_config.batch_size == 1,
                "replay_crashed": record is None,
            }
            episodes = play_episodes(player, venv, n_episodes, start, callbacks=callbacks, **options)
        if video is not None:
            who = policy.settings.algorithm if isinstance(policy, Policy) else policy
            who += f" in the first seat, against {facts['opponent'][-50:]}" if "opponent" in facts else ""
            caption = ", ".join(
                [who, f"{eval_config.simulator} simulator", *filter(None, map(episodes[0].get, task.caption_measures))]
            )
            record_video(
                user_path(video),
                eval_config.player(policy, filmed_venv, start),
                filmed_venv,
                start,
                caption,
                deterministic=deterministic,
                write=write_output,
            )
    if any("success" in episode for episode in episodes):  # a task may report only its wins
        episodes = [{"success": False} | episode for episode in episodes]
    groups = {"success_by": {key: success_by(key, episodes) for key in task.group_by}} if task.group_by else {}
    return facts | {"episodes": episodes, "summary": summarise(episodes)} | groups


@contextmanager
def _failures_explained() -> Iterator[None]:
    try:
        yield
    except (MaskError, WorkerError, SimulatorLost, SimulatorGone) as error:
        raise RunError(str(error)) from error
