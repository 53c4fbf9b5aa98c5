"""One pure function says what a model needs and whether it fits. The loader and the window both ask it."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from engines.cache.key_values import BLOCK_TOKENS
from engines.errors import LaminaError
from engines.formats.encodings import Encoding, Layout, stored_bytes
from engines.formats.index import Compatibility, Index
from engines.layers.parts import Tensor
from engines.models.architecture import Architecture
from engines.protocol import Bill
from engines.runtime.hardware import Hardware
from engines.runtime.plan import Plan, parse_plan, state_owners
from engines.units import readable_bytes

PASS_TOKENS = BLOCK_TOKENS  # a long prompt is read in pieces of this many tokens
_SMALLEST_CHOSEN_CONTEXT = 2048
_PROCESS_BYTES = 300 << 20  # Python, the compiler and the vocabulary
_TORCH_BYTES = 700 << 20  # the same, with torch, transformers and a pass's activations
_SYSTEM_SHARE = 0.15  # of all memory, which the system will not give up


class Fit(Enum):
    EASY = auto()  # within the memory that is free now
    TIGHT = auto()  # other programs will be pushed out to the disk
    TOO_BIG = auto()


@dataclass(frozen=True)
class Placement:
    resident: tuple[Tensor, ...]  # the tensors to hold in memory: each once, and none of a layer outside the plan
    context: int
    bill: Bill  # with the context full
    fit: Fit


def place(
    architecture: Architecture,
    layouts: Mapping[str, Layout],
    cache: Encoding,
    plan: Plan,
    hardware: Hardware,
    context: int | None = None,
) -> Placement:
    """Without a `context`, take the longest that the model knows and the free memory holds."""
    visited = {visit.layer for visit in plan}
    skipped = {t for index, layer in enumerate(architecture.layers) if index not in visited for t in layer.tensors()}
    resident = tuple(tensor for tensor in architecture.tensors() if tensor not in skipped)
    weights = sum(stored_bytes(tensor.shape, layouts[tensor.name]) for tensor in resident)
    working = _PROCESS_BYTES + _activation_bytes(architecture)
    owners = [architecture.layers[plan[owner].layer] for owner in set(state_owners(plan, architecture))]

    def bill(tokens: int) -> Bill:
        return Bill(weights, sum(layer.attention.state_bytes(tokens, cache) for layer in owners), working)

    return _settle(resident, bill, architecture.context, hardware, context)


def place_compatible(facts: Compatibility, hardware: Hardware, context: int | None = None) -> Placement:
    """In float32 if the free memory allows, since most processors are slow at bfloat16."""

    def at(number_bytes: int) -> Placement:
        def bill(tokens: int) -> Bill:
            return Bill(number_bytes * facts["weights"], number_bytes * facts["cache_numbers"] * tokens, _TORCH_BYTES)

        return _settle((), bill, facts["context"], hardware, context)

    return wide if (wide := at(4)).fit is Fit.EASY else at(2)


def place_whole(index: Index, hardware: Hardware) -> Placement:
    """A prepared model, with each layer once."""
    if index.compatibility:
        return place_compatible(index.compatibility, hardware)
    plan = parse_plan(None, len(index.architecture.layers))
    return place(index.architecture, index.layouts, index.cache_encoding, plan, hardware)


def _settle(
    resident: tuple[Tensor, ...], bill: Callable[[int], Bill], longest: int, hardware: Hardware, context: int | None
) -> Placement:
    if context is None:
        lengths = range(BLOCK_TOKENS, longest + BLOCK_TOKENS, BLOCK_TOKENS)
        room = BLOCK_TOKENS * bisect_right(lengths, hardware.free_memory, key=lambda tokens: bill(tokens).total)
        context = min(longest, max(room, _SMALLEST_CHOSEN_CONTEXT))
    elif not 1 <= context <= longest:
        raise LaminaError(f"This model reads at most {longest:,} tokens. Choose a context from 1 to that.")
    return Placement(resident, context, bill(context), _fit(bill(context), hardware))


def require_fit(placement: Placement, hardware: Hardware) -> None:
    if placement.fit is Fit.TOO_BIG:
        raise LaminaError(
            f"This needs {readable_bytes(placement.bill.total)} of memory, more than the computer can spare of its "
            f"{readable_bytes(hardware.total_memory)}. Choose a smaller model, quality, context or arrangement."
        )


def _activation_bytes(architecture: Architecture) -> int:
    """A pass holds at most the float32 outputs of every matrix of one layer, and as much in their inputs."""
    outputs = max(
        each.attention.outputs_per_token + each.feed_forward.outputs_per_token for each in architecture.layers
    )
    if architecture.layer_embedding:  # its projection and its table's rows last for the whole pass
        outputs += architecture.layer_embedding.projection.rows
    return 2 * 4 * PASS_TOKENS * outputs


def _fit(bill: Bill, hardware: Hardware) -> Fit:
    if bill.total <= hardware.free_memory:
        return Fit.EASY
    return Fit.TIGHT if bill.total <= hardware.total_memory * (1 - _SYSTEM_SHARE) else Fit.TOO_BIG
