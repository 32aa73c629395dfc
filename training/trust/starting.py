"""The checks before a new run trains, which may take its settings from the run that it starts from."""

from ..config.layers import Layer
from ..config.run import Settings
from ..runs.locate import Located
from .claims import all_claims
from .gate import Gate
from .memory import remember


def remember_as_own(settings: Settings) -> None:
    """The settings of a new run, all of which this user has given or trusted."""
    remember(all_claims(settings.model_dump()))


def settings_to_inherit(source: Located, changes: Layer) -> Settings:
    """Those of the run that a new one starts from, once the code that they name may be imported."""
    return Gate(source.path, source.folder, given=[changes]).policy_settings(source.policy_checkpoint().settings)


def admit_inherited(settings: Settings, source: Located, changes: Layer) -> None:
    """Admit the settings of a new run, which took all but `changes` from the run that it starts from."""
    gate = Gate(source.path, source.folder, given=[changes])
    claims = all_claims(settings.model_dump())
    gate.require([claim for claim in claims if not gate.is_at_hand(claim, by_stored_name=False)])
