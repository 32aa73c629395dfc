"""The checks before a new run trains, which may take its settings from the run that it starts from."""

from ..config.layers import Layer
from ..config.run import Settings
from ..runs.locate import Located
from .claims import all_refs
from .gate import TrustCheck
from .memory import remember


def trust_own_settings(settings: Settings) -> None:
    """The settings of a new run, all of which this user has given or trusted."""
    remember(all_refs(settings.model_dump()))


def settings_to_inherit(source: Located, changes: Layer) -> Settings:
    """Those of the run that a new one starts from, once the code that they name may be imported."""
    return TrustCheck(source.path, source.folder, given=[changes]).policy_settings(source.policy_checkpoint().settings)


def check_inherited(settings: Settings, source: Located, changes: Layer) -> None:
    """Admit the settings of a new run, which took all but `changes` from the run that it starts from."""
    gate = TrustCheck(source.path, source.folder, given=[changes])
    refs = all_refs(settings.model_dump())
    gate.require([ref for ref in refs if not gate.is_local_file(ref, by_stored_name=False)])
