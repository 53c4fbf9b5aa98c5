"""What the user has chosen in the window."""

import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path

from engines.errors import LaminaError
from engines.formats.qualities import DEFAULT_QUALITY, QUALITIES
from engines.formats.records import NewerFormat, read_record, write_record
from engines.protocol import Sampling

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
THEMES = ("system", "light", "dark")


@dataclass(frozen=True)
class Settings:
    model: str | None = None
    theme: str = "system"
    quality: str = DEFAULT_QUALITY  # for models that are added from now on
    instructions: str = ""  # the system prompt
    sampling: Sampling = field(default_factory=Sampling)
    unsent: str = ""  # what was left in the input box

    def __post_init__(self) -> None:
        texts = (self.model or "", self.instructions, self.unsent)
        if self.theme not in THEMES or self.quality not in QUALITIES or not all(type(text) is str for text in texts):
            raise ValueError("Not a valid setting")

    def save(self, path: Path) -> None:
        write_record(path, FORMAT_VERSION, asdict(self))


def read_settings(path: Path) -> Settings:
    """A damaged file is set aside rather than overwritten, and the defaults apply."""
    if not path.exists():
        return Settings()
    try:
        fields = read_record(path, FORMAT_VERSION, "The defaults apply.")
        return Settings(sampling=Sampling(**fields.pop("sampling", {})), **fields)
    except NewerFormat:
        raise
    except (LaminaError, TypeError, ValueError):
        log.exception("The settings are unusable")
        path.replace(path.with_suffix(".damaged"))
        return Settings()
