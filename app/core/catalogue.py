"""The models that Lamina offers, and how they would fit this computer."""

import json
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from app.core.sources import Source
from engines.formats.encodings import ENCODINGS
from engines.formats.qualities import QUALITIES
from engines.models.registry import describe
from engines.runtime.hardware import Hardware
from engines.runtime.placement import Fit, place
from engines.runtime.plan import parse_plan


@dataclass(frozen=True)
class Offer:
    hub_id: str
    title: str
    good_for: str
    licence: str
    download_bytes: int
    config: dict[str, Any]  # enough of config.json to size the model without asking the network

    @property
    def source(self) -> Source:
        return Source(self.hub_id, on_hub=True)

    def fit(self, quality: str, hardware: Hardware) -> Fit:
        architecture, chosen = describe(self.config), QUALITIES[quality]
        plan = parse_plan(None, len(architecture.layers))
        return place(architecture, chosen.layouts(architecture), ENCODINGS[chosen.cache], plan, hardware).fit


def read_catalogue() -> list[Offer]:
    """The most capable comes first."""
    return [Offer(**fields) for fields in json.loads((files("resources") / "catalogue.json").read_bytes())]


def recommend(offers: list[Offer], quality: str, hardware: Hardware) -> Offer:
    return next((offer for offer in offers if offer.fit(quality, hardware) is Fit.EASY), offers[-1])
