"""Trust for a new run, which may inherit settings from its source run (`--init-from`)."""

from ..config.layers import Layer
from ..config.run import Settings
from ..runs.locate import Located
from .check import TrustCheck
from .external_refs import POLICY, all_refs
from .memory import remember


def trust_own_settings(settings: Settings) -> None:
    """Remember a new run's settings as trusted, since this user gave or trusted all of them."""
    remember(all_refs(settings.model_dump()))


def settings_to_inherit(source: Located, changes: Layer) -> Settings:
    """Return the source run's settings, after checking that the code that they name may be imported."""
    return TrustCheck(source.path, source.folder, given=[changes]).policy_settings(source.policy_checkpoint().settings)


def check_inherited(settings: Settings, source: Located, changes: Layer) -> None:
    """Check the settings of a new run that inherited everything but `changes` from its source run."""
    check = TrustCheck(source.path, source.folder, given=[changes])
    refs = [ref for ref in all_refs(settings.model_dump()) if not check.is_copy(ref.value)]
    if folder := source.folder:  # the run's copy of its expert is checked when it is loaded
        refs = [ref for ref in refs if ref.kind != POLICY or ref.value != str(folder.inputs.absolute() / ref.path[-1])]
    check.require([ref for ref in refs if not check.is_local_file(ref, by_stored_name=False)])
