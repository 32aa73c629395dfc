"""The expert of a run: the task's own, or a trained policy that a method's `expert_key` names."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from itertools import takewhile
from operator import eq
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from ...agents.common.spaces import as_parts, from_parts, members, mismatch
from ...envs.spec import Keys, TaskSpec
from ...wrappers.expert_view import ExpertView, ViewError
from ...wrappers.masks import current_masks, has_action_masks
from ...wrappers.vec.subproc.handle import WorkerError
from ..build.envs import Entry, WrapperConfig, action_wrappers, build_env, make_task_env, with_masks
from ..common.errors import InputError, as_input_error
from ..common.plugins import import_class
from ..common.seeds import preserved_rng_state
from ..config.evaluating import Purpose, env_keys_for
from ..config.plan import Plan
from ..config.run import class_entries
from ..evaluation.predictors import Expert, Predictor
from ..evaluation.recording import check_action_range
from ..inference.loading import load_policy
from ..inference.policy import Policy
from ..runs.checkpoint import MANIFEST
from ..runs.files import write_folder
from ..runs.folder import RunFolder
from ..tracking.locate import locate
from ..trust.check import trust_context
from .expert_keys import shapes_observations, with_values_of

log = logging.getLogger(__name__)

PROBE_STEPS = 50
_VIEW = f"{ExpertView.__module__}:{ExpertView.__name__}"
_Wrapper = tuple[type, dict[str, Any]]  # a class and its keywords


class TaskExpert:
    """The `expert_action()` of the task's environments. `key` is the one that could have named a RUN, if any."""

    def __init__(self, plan: Plan, key: str, folder: RunFolder) -> None:
        self.plan, self.key, self.folder = plan, key, folder

    def env_plan(self, folder: RunFolder, purpose: Purpose = "training") -> Plan:
        """The plan from which to build environments in which this expert can act."""
        return self.plan

    def check(self, venv: VecEnv) -> None:
        """Refuse an expert that a method will ask, and that cannot act in these environments."""
        if not self.key:
            return
        if not venv.has_attr("expert_action"):
            raise InputError(
                f"{self.plan.task.name} has no built-in expert to ask while the run trains, and --demos cannot stand "
                f"in for one. Train a policy with RL, and name its run: --set algo.{self.key}=RUN."
            )
        if venv.has_attr("expert_fault") and (fault := venv.get_attr("expert_fault", [0])[0]):
            raise InputError(fault.replace("pass --demos", f"name a policy that has it with algo.{self.key}=RUN"))
        plan, task = self.plan, self.plan.task
        keys = self.folder.with_inputs(task, plan.env | dict(plan.stages[0] if plan.stages else {}))
        keys |= task.two_player if plan.has_opponent else {}
        if not task.servers(keys):
            # A spare copy leaves the run's episodes alone, and in a game its expert plays both seats.
            with preserved_rng_state(0), closing(build_env(task, keys, WrapperConfig.of(plan))) as env:
                _check_labels(env, f"The expert_action() of {task.name} gave")

    def predictor(self, venv: VecEnv) -> Predictor:
        return Expert(venv, self.plan.task.name)

    def keep(self, folder: RunFolder) -> None:
        """Copy what a resumed run will need of the expert into its folder."""


class TrainedExpert(TaskExpert):
    """A stored policy. It acts in the learner's world, from the observations that it was trained on."""

    def __init__(self, plan: Plan, key: str, folder: RunFolder) -> None:
        super().__init__(plan, key, folder)
        self.name, copy = getattr(plan.algo, key), folder.inputs / key
        with as_input_error(OSError, lead=f"algo.{key}={self.name} cannot be read: "):
            checkpoint = locate(copy if copy.is_dir() else self.name).policy_checkpoint()
            # Unlike the source of --init-from, the expert runs its own wrappers, so they need trust.
            with trust_context(environment=plan.task.name):
                self.policy = load_policy(checkpoint.path, plan.run.device)
            # Read now, since a run that is still training may soon delete this checkpoint.
            self._files = {name: (checkpoint.path / name).read_bytes() for name in (MANIFEST, "policy.safetensors")}
        self._is_same_task = self.policy.settings.environment == plan.task.name

    def keep(self, folder: RunFolder) -> None:
        if not (folder.inputs / self.key).is_dir():
            folder.inputs.mkdir(exist_ok=True)
            write_folder(folder.inputs / self.key, self._files)

    def env_plan(self, folder: RunFolder, purpose: Purpose = "training") -> Plan:
        """If the expert needs more than the learner observes, an `ExpertView` joins the learner's wrappers."""
        plan, task = self.plan, self.plan.task
        keys = folder.with_inputs(task, env_keys_for(plan, purpose))
        own_keys, both, view = self._own_keys(keys), {}, dict[str, Any]()
        if key := task.observation_parts_key:
            parts, own_parts = set(keys[key]), set(own_keys[key])
            both = {key: sorted(parts | own_parts)}
            alone = {"expert_only": own_parts - parts, "learner_only": parts - own_parts}
            view = {name: set(map(task.observation_part, entries)) for name, entries in alone.items()}
        # A key that only one side's observations depend on can have that side's value in a shared environment.
        own_keys = with_values_of(own_keys, keys, task.unused_keys(own_keys))
        both |= {name: own_keys[name] for name in task.unused_keys(keys) if name in own_keys}
        both |= {name: own_keys[name] for name in task.adopted_keys(own_keys) if name not in task.adopted_keys(keys)}
        if own_keys | both != keys | both:
            if task.servers(keys) or plan.stages:
                changed = [k for k in keys | own_keys if keys.get(k) != own_keys.get(k) and k not in both]
                raise InputError(
                    f"algo.{self.key} observes with other env.* keys, which takes a second copy of the task, and a run "
                    f"on servers or with stages has none. Give this run the expert's env.{', env.'.join(changed)}."
                )
            view["make_twin"] = partial(_twin, task, own_keys | both, WrapperConfig.of(self.policy.plan).mask_key)
        wrappers = self._wrappers_with_view(view, keys, own_keys)
        changes = {"env": plan.env | both, "algo": plan.settings.algo | {"env_wrapper": wrappers}}
        return replace(plan, settings=plan.settings.model_copy(update=changes))

    def _wrappers_with_view(self, view: dict[str, Any], keys: Keys, own_keys: Keys) -> list[Entry]:
        """The learner's `algo.env_wrapper`, with an `ExpertView` after the wrappers that the expert shares."""
        learners, own = WrapperConfig.of(self.plan), WrapperConfig.of(self.policy.plan)
        if not (learners or own or view.get("expert_only") or view.get("make_twin")):
            return []  # the expert picks its own parts out of the learner's observation
        ours, theirs = _imported(learners.env_wrappers), _imported(own.env_wrappers)
        entries: list[Entry] = [{name: keywords} for name, keywords in class_entries(learners.env_wrappers)]
        n_shared = 0
        if not any(view.values()):
            if (ours, learners.vec_env_wrappers) == (theirs, own.vec_env_wrappers):
                return entries
            n_shared = len(list(takewhile(bool, map(eq, ours, theirs))))
        if self.plan.has_opponent:
            raise InputError(
                f"algo.{self.key}={self.name} observes the game otherwise than this run does, which cannot be combined "
                "with an opponent. Give this run the expert's algo.env_wrapper, algo.vec_env_wrapper and env.* keys."
            )
        if action_wrappers(self.plan.task, keys, learners) != action_wrappers(self.plan.task, own_keys, own):
            raise InputError(
                f"algo.{self.key}={self.name} has other action wrappers than this run, so its actions would mean "
                f"something else here. Its algo.env_wrapper is {own.env_wrappers}. Give this run the same ones."
            )
        observing: list[Entry] = [
            {name: keywords}
            for (name, keywords), (kind, _) in list(zip(class_entries(own.env_wrappers), theirs))[n_shared:]
            if not issubclass(kind, gym.ActionWrapper | gym.RewardWrapper | gym.wrappers.TimeLimit)
        ]
        wrap = partial(replace(own, env_wrappers=observing).apply, task_name=self.plan.task.name)
        return [*entries[:n_shared], {_VIEW: view | {"wrap": wrap}}, *entries[n_shared:]]

    def _own_keys(self, keys: dict[str, Any]) -> dict[str, Any]:
        """The `env.*` keys with which the expert observes, when the learner has `keys`."""
        if not (kept := self._observation_keys):
            return keys
        own = self.policy.env_keys("training", {key: value for key, value in keys.items() if key not in kept})
        return with_values_of(keys, own, kept)

    @cached_property
    def _observation_keys(self) -> Sequence[str]:
        """The keys whose values the expert keeps: those that the user or the task names, or else those that we find."""
        task, stored, setting = self.plan.task, self.policy.settings.env, f"{self.key}_observation_keys"
        if (named := getattr(self.plan.algo, setting, None)) is not None:
            if unknown := [name for name in named if name not in stored | self.plan.env]:
                raise InputError(
                    f"algo.{setting} names {unknown[0]}, which is no env.* key of this run or of algo.{self.key}. "
                    f"Choose among: {', '.join(stored | self.plan.env) or 'none'}."
                )
            return named
        if not self._is_same_task or stored == self.plan.env:
            return ()
        if task.observation_keys:
            return task.observation_keys
        # Only what differs needs the user's trust, so the rest is passed as given.
        same = [key for key, value in self.plan.env.items() if stored.get(key, ...) == value]
        ours = self.folder.with_inputs(task, self.plan.env)
        theirs = self.policy.env_keys("training", {key: ours[key] for key in same})
        make = partial(_twin, task, mask_key=WrapperConfig.of(self.plan).mask_key)
        changed = [key for key in ours | theirs if ours.get(key, ...) != theirs.get(key, ...)]
        verdicts = {key: shapes_observations(key, ours, theirs, task, make) for key in changed}
        found, unclear, others = ([key for key in changed if verdicts[key] is kind] for kind in (True, None, False))
        if unclear:
            raise InputError(
                f"algo.{self.key} was trained with another env.{', env.'.join(unclear)}. Playing the task does not "
                "show whether that changes only what is observed or the world itself, and a wrong guess gives wrong "
                f"labels. Name the keys that change only observations: algo.{setting}=[{','.join(found + unclear)}], "
                f"or [{','.join(found)}] if it changes the world. Or give this run the expert's value."
            )
        if others:
            log.warning(
                f"algo.{self.key} was trained with another env.{', env.'.join(others)}, which seems not to change what "
                f"observations mean, so it acts under this run's value. If it does, name it in algo.{setting}."
            )
        return found

    def check(self, venv: VecEnv) -> None:
        predictor, lead = self.predictor(venv), f"algo.{self.key}={self.name} does not fit {self.plan.task.name}"
        space, own_parts = venv.observation_space, members(self.policy.observation_space)
        if predictor.has_view:
            space = venv.get_attr("expert_observation_space", [0])[0]
        elif isinstance(space, spaces.Dict) and "" not in own_parts:
            space = spaces.Dict({key: part for key, part in space.items() if key in own_parts})
        offered = SimpleNamespace(observation_space=space, action_space=venv.action_space)
        if difference := mismatch(self.policy, offered):
            raise InputError(
                f"{lead}: it was trained on {self.policy.settings.environment}, with {difference}. "
                "Choose a policy that was trained on this task, with these actions."
            )
        if not self._is_same_task:
            log.warning(f"algo.{self.key} was trained on {self.policy.settings.environment}, which is another task.")
        if predictor.has_view:
            with as_input_error(ViewError, lead=f"{lead}. "), preserved_rng_state():
                try:
                    _probe(predictor, venv)
                except WorkerError as error:
                    raise ViewError(error.summary) if error.kind == ViewError.__name__ else error from None

    def predictor(self, venv: VecEnv) -> "_PolicyInEnvs":
        return _PolicyInEnvs(self.policy, venv)


class _PolicyInEnvs:
    """A policy that gets its masks from the environments, and its observations too if they have an `ExpertView`."""

    def __init__(self, policy: Policy, venv: VecEnv) -> None:
        self.policy, self.venv, self.has_view = policy, venv, venv.has_attr("expert_observation")

    def predict(
        self, observation: Any, state: Any = None, episode_start: np.ndarray | None = None, deterministic: bool = True
    ) -> tuple[np.ndarray, Any]:
        if self.has_view:
            rows = list(map(as_parts, self.venv.env_method("expert_observation")))
            observation = from_parts({key: np.stack([row[key] for row in rows]) for key in rows[0]})
        masks: Any = current_masks(self.venv) if has_action_masks(self.venv) else True
        return self.policy.predict(observation, state, episode_start, deterministic, masks)


def find_expert(plan: Plan, folder: RunFolder) -> TaskExpert:
    """A trained expert is loaded here, from the run's own copy if it has one."""
    key = next((method.expert_key for method in plan.methods if method.expert_key), "")
    return TrainedExpert(plan, key, folder) if key and getattr(plan.algo, key) else TaskExpert(plan, key, folder)


def _probe(predictor: Predictor, venv: VecEnv) -> None:
    """Play a few steps, so that a view that cannot follow the task is refused before the run starts."""
    venv.seed(0)
    observations, state, dones = venv.reset(), None, np.ones(venv.num_envs, bool)
    for _ in range(PROBE_STEPS):
        actions, state = predictor.predict(observations, state, dones, deterministic=True)
        observations, _, dones, _ = venv.step(actions)


def _check_labels(env: gym.Env, lead: str) -> None:
    """Let the task's expert play a few steps, and refuse its actions if they do not fit the action space."""
    space: Any = env.action_space
    labels = []
    env.reset(seed=0)
    for _ in range(PROBE_STEPS):
        label = np.asarray(env.get_wrapper_attr("expert_action")())
        is_numbers = label.dtype.kind in "biuf" and label.size == np.prod(space.shape) and np.isfinite(label).all()
        if is_numbers:
            labels.append(label := label.reshape(space.shape))
            action = (label.clip(space.low, space.high) if isinstance(space, spaces.Box) else label).astype(space.dtype)
        if not is_numbers or not space.contains(action):
            raise InputError(f"{lead} {label.tolist()}, which is not in {space}. Make it return finite actions in it.")
        if any(env.step(action[()])[2:4]):
            env.reset()
    check_action_range(np.array(labels), space, lead)


def _twin(task: TaskSpec, keys: Keys, mask_key: str) -> gym.Env:
    return with_masks(make_task_env(task, keys), mask_key)


def _imported(entries: Sequence[Entry]) -> list[_Wrapper]:
    """The classes and keywords of `algo.env_wrapper`, so that two spellings of one wrapper compare equal."""
    return [(import_class(name, gym.Wrapper, ["gymnasium.wrappers"]), keys) for name, keys in class_entries(entries)]
