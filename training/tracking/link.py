"""`wandb.json`: which wandb run mirrors a run folder, and how much of it is there."""

import json
import re
import secrets
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..runs.files import write_atomically
from ..trust.memory import remember_wandb_run

NAME = r"\w[\w .@+-]*"  # of an entity, a project or a run


@dataclass
class Link:
    id: str
    project: str
    entity: str | None = None  # known once the server has answered
    mode: str = "online"  # of what follows
    logged_step: int = 0
    # What was sent last, under "latest", "best", "training", "demos", "video" and "league".
    uploaded: dict[str, str] = field(default_factory=dict)

    @classmethod
    def new(cls, project: str, entity: str | None, mode: str) -> "Link":
        return cls(secrets.token_hex(4), project, entity, mode)

    @classmethod
    def read(cls, path: Path) -> "Link | None":
        try:
            link = cls(**json.loads(path.read_bytes()))
            return link if re.fullmatch(NAME, link.id) else None  # the id becomes a part of paths
        except (OSError, ValueError, TypeError):
            return None

    def write(self, path: Path) -> None:
        """Only for a wandb run that this user has made or named, since it is trusted from then on."""
        remember_wandb_run(self.entity, self.project, self.id)
        write_atomically(path, json.dumps(asdict(self), indent=1) + "\n")

    @property
    def name(self) -> str:
        return f"{self.entity}/{self.project}/{self.id}"

    @property
    def checkpoint_artifact(self) -> str:
        return f"{self.id}-checkpoint"

    @property
    def training_artifact(self) -> str:
        return f"{self.id}-training"

    @property
    def demos_artifact(self) -> str:
        return f"{self.id}-demos"
