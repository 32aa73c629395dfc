"""The settings with which a stored run goes on, once what they name has been admitted."""

from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from ..common.errors import InputError, user_path
from ..config.checking import usual_spelling
from ..config.layers import Layer, key_paths, read_config
from ..config.plan import Plan
from ..config.resolve import as_stored, resumed
from ..config.run import SECTIONS, Settings
from ..config.text import read_yaml
from ..config.zoo import is_zoo_file
from ..runs.locate import Located
from ..tracking.account import find_account, wandb_mode
from ..tracking.link import Link
from ..tracking.remote import RemoteRun
from ..trust.claims import WANDB, all_claims, code_claims
from ..trust.gate import Gate
from ..trust.memory import Claim, is_remembered, remember, wandb_run_claim


class Given(NamedTuple):
    """What a command says beside the run that it resumes."""

    algorithm: str | None = None
    environment: str | None = None
    preset: str | None = None
    config: str | Path | None = None
    changes: Layer | None = None
    remote: RemoteRun | None = None  # the place on wandb by which it names the run
    settings: Settings | None = None  # those that a search's file gives to the trial

    def layers(self) -> list[Layer]:
        """An rl-zoo3 file is left out: it holds no key that may change on resuming."""
        has_keys = self.config is not None and not is_zoo_file(read_yaml(user_path(self.config)))
        return [read_config(self.config, None).values if has_keys else {}, self.changes or {}]

    def claims(self) -> list[Claim]:
        """Those that a stored run may repeat."""
        place = {"wandb_entity": self.remote.entity, "wandb_project": self.remote.project} if self.remote else {}
        names = all_claims({"algorithm": self.algorithm, "environment": self.environment, "run": place})
        names += [wandb_run_claim(*self.remote)] if self.remote else []
        return names + (all_claims(self.settings.model_dump()) if self.settings else [])


class Resumption:
    """A run's code is admitted before its settings are checked, since that imports it; all else after.

    :param keeps_link: whether the run goes on as the wandb run that its folder names.
    """

    def __init__(self, located: Located, given: Given, keeps_link: bool) -> None:
        self.located, self.gate = located, Gate(located.path, located.folder, given=given.layers())
        self.gate.named += given.claims()
        self._link = Link.read(located.folder.wandb) if keeps_link and located.folder else None
        self._own: list[Claim] = []
        self.gives_wandb_mode = self.gate.is_given(("run", "wandb"))

    def admit_code(self) -> None:
        folder = self.located.folder
        stored = [_unchecked(folder.config)] if folder is not None and folder.config.exists() else []
        checkpoints = folder.checkpoints.scan()[0] if folder is not None else []
        if self.located.checkpoint is not None and not self.located.is_latest:
            checkpoints.append(self.located.policy_checkpoint())
        stored += [checkpoint.settings.model_dump() for checkpoint in checkpoints]
        code = [code_claims(settings) for settings in stored]
        # One list for the user, so that the --trust which answers it covers nothing unseen.
        others = [*chain(*code), *(all_claims(stored[0]) if stored else []), *self._link_claims()]
        for claims in code:
            self.gate.require(claims, others)

    def admit(self, settings: Settings) -> None:
        """`settings` are the stored ones after the command's changes."""
        claims = all_claims(settings.model_dump())
        needed = [claim for claim in claims if self._takes_effect(claim, settings)]
        link = self._link_claims() if self._goes_to_link(settings) else []
        self.gate.require(needed, link)
        self.gate.require(link)
        # A stored claim that has no effect this time was not checked, and must not become trusted by this run.
        stored = self.gate.not_given(claims)
        unchecked = [] if is_remembered(stored) else [claim for claim in stored if claim not in needed]
        self._own = [claim for claim in claims if claim not in unchecked]

    def remember(self) -> None:
        """What the command gave is now stored in the run, and is this user's own."""
        remember(self._own)

    def _takes_effect(self, claim: Claim, settings: Settings) -> bool:
        folder = self.located.folder
        if claim.kind == WANDB:
            return self._is_mirrored(settings)
        if claim.path == ("run", "demos"):
            return folder is None or not folder.demos.is_dir()
        if claim.path == ("run", "init_from"):  # only a run with no checkpoint starts from there again
            return self.located.checkpoint is None and not (folder and any(folder.checkpoints.scan()))
        return not self.gate.is_at_hand(claim)

    def _is_mirrored(self, settings: Settings) -> bool:
        try:
            return wandb_mode(settings.run.wandb, find_account(settings.run.wandb, self.gives_wandb_mode)) != "off"
        except InputError:  # it is to be mirrored, and the user has yet to log in
            return True

    def _link_claims(self) -> list[Claim]:
        return [wandb_run_claim(link.entity, link.project, link.id)] if (link := self._link) else []

    def _goes_to_link(self, settings: Settings) -> bool:
        """With another project in its settings, a run starts a wandb run of its own."""
        link, project = self._link, settings.run.wandb_project
        return link is not None and project in (None, link.project) and self._is_mirrored(settings)


def resumed_plan(located: Located, given: Given, is_copied: bool = False) -> tuple[Plan, Resumption]:
    """The stored settings after the command's changes. A copy of a run gets a wandb run of its own."""
    resumption = Resumption(located, given, keeps_link=not is_copied)
    resumption.admit_code()
    if located.folder is not None and located.folder.config.exists():
        stored = as_stored(located.folder.config)
    else:
        stored = Plan.of(located.policy_checkpoint().settings)
    plan = resumed(stored, given.algorithm, given.environment, given.preset, given.config, given.changes or {})
    resumption.admit(plan.settings)
    return plan, resumption


def _unchecked(config: Path) -> dict[str, Any]:
    """The names and sections of a run's config.yaml, as they are written there."""
    file = read_config(config, None)
    settings: dict[str, Any] = {section: {} for section in SECTIONS}
    for path, value in key_paths(file.values):
        if (section := usual_spelling(path[0], SECTIONS)) in SECTIONS:
            settings[section][".".join(path[1:])] = value
    return settings | file.names
