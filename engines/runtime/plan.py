"""The layer plan: which layers a token passes through, in which order."""

import re
from dataclasses import dataclass

from engines.errors import LaminaError
from engines.models.architecture import Architecture

MOST_VISITS = 4000


@dataclass(frozen=True)
class Visit:
    layer: int
    scale: float = 1.0  # of what the layer adds to the hidden state


Plan = tuple[Visit, ...]


def parse_plan(text: str | None, layers: int) -> Plan:
    """Read a list such as "0-13,8-21": counted from 0, ends included. None is every layer once."""
    if text is None:
        return tuple(Visit(layer) for layer in range(layers))
    visits: list[Visit] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)
        if not match:
            raise LaminaError(f"{part.strip()[:40]!r} is not a layer or a range. Write a list such as 0-13,8-21.")
        first, last = int(match[1]), int(match[2] or match[1])
        if max(first, last) >= layers:
            raise LaminaError(f"This model has no layer {max(first, last)}. Its layers are 0 to {layers - 1}.")
        if first > last:
            raise LaminaError(f"The range {first}-{last} runs backwards. List such layers one by one.")
        visits += (Visit(layer) for layer in range(first, last + 1))
        if len(visits) > MOST_VISITS:
            raise LaminaError(f"An arrangement can have at most {MOST_VISITS:,} layers. Shorten the list.")
    return tuple(visits)


def state_owners(plan: Plan, architecture: Architecture) -> list[int]:
    """For each place in the plan, the place whose state it uses: its own, or the nearest earlier one of its lender."""
    owners, latest = [], dict[int, int]()
    for place, visit in enumerate(plan):
        lender = architecture.layers[visit.layer].lender
        if lender is not None and lender not in latest:
            raise LaminaError(
                f"Layer {visit.layer} reads what layer {lender} remembers. Put layer {lender} somewhere before it."
            )
        owners.append(place if lender is None else latest[lender])
        latest[visit.layer] = place
    return owners
