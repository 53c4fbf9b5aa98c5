"""Walks a layer plan over a model's weights: tokens in, logits out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from engines.backends.operations import Activations, Backend, Operations, Pass
from engines.cache.recurrent import RecurrentState
from engines.formats.adapters import files_of, read_adapters
from engines.formats.index import Turning
from engines.formats.packed import Floats, PackedMatrix
from engines.layers.parts import Weights, adapter_name
from engines.layers.rotary import rotaries_of
from engines.models.architecture import Architecture
from engines.protocol import Adapter
from engines.runtime.placement import PASS_TOKENS
from engines.runtime.plan import Plan, state_owners
from engines.runtime.walk import Walk
from engines.task import Task

_KEPT_PASSES = 8


@dataclass(frozen=True)
class Model:
    """Shared by any number of decoders, which take turns."""

    architecture: Architecture
    backend: Backend
    weights: Weights
    embedding: PackedMatrix
    turnings: Mapping[str, Turning]
    layer_table: PackedMatrix | None = None  # of the architecture's layer_embedding

    def look_up(self, tokens: Sequence[int]) -> Floats:
        """Each token's embedding, and then its row in the layer table."""
        rows = np.array(tokens)
        embedded = self.embedding.unpack(rows) * np.float32(self.architecture.embedding_scale)
        return np.hstack([embedded, self.layer_table.unpack(rows)]) if self.layer_table else embedded

    def far_kinds(self, length: int) -> frozenset[str]:
        """The kinds of layer that read a text of this length with their far frequencies."""
        return frozenset(kind for kind, turning in self.turnings.items() if length > (turning["near_tokens"] or length))


class Decoder:
    """A `TokenSequence` on Lamina's own layers."""

    pass_tokens = PASS_TOKENS

    def __init__(self, model: Model, plan: Plan, context: int) -> None:
        self.model = model
        self.context = context
        self.tokens: list[int] = []
        self.vocabulary = model.architecture.vocabulary
        self._plan = plan
        layers = model.architecture.layers
        # State belongs to a position in the plan, so a repeated layer has a cache for each visit.
        self._owners = state_owners(plan, model.architecture)
        self._states = {
            at: layers[plan[at].layer].attention.new_state(model.backend, context) for at in set(self._owners)
        }
        self._passes: dict[tuple[int, int], Pass] = {}  # the most recently used comes last
        self._far_kinds: frozenset[str] = frozenset()
        self._adapters: Weights = {}
        self._adapter_identity: object = []

    @property
    def needs_snapshots(self) -> bool:
        return any(isinstance(state, RecurrentState) for state in self._states.values())

    def expect(self, length: int) -> None:
        if (far_kinds := self.model.far_kinds(length)) != self._far_kinds:
            self._far_kinds = far_kinds
            self._start_afresh()

    def adapt(self, adapters: Sequence[Adapter]) -> None:
        adapters = [adapter for adapter in adapters if adapter.strength]
        identity = [(adapter, [file.stat().st_mtime_ns for file in files_of(adapter)]) for adapter in adapters]
        if identity != self._adapter_identity:
            pairs = read_adapters(adapters, self.model.architecture).items()
            self._adapters = {adapter_name(name): tuple(map(self.model.backend.matrix, pair)) for name, pair in pairs}
            self._adapter_identity = identity
            self._start_afresh()

    def feed(self, tokens: Sequence[int], task: Task, keep: int = 1) -> Floats:
        position, end = len(self.tokens), len(self.tokens) + len(tokens)
        if (
            not 1 <= keep <= len(tokens) <= PASS_TOKENS
            or end > self.context
            or self.model.far_kinds(end) - self._far_kinds
        ):
            raise ValueError(f"Cannot feed {len(tokens)} tokens at {position}, keeping {keep}")
        for state in self._states.values():
            state.reserve(end)
        rows = self.model.look_up(tokens)
        try:
            logits = self._pass(len(tokens), keep)(rows, position, task)
        except BaseException:
            self.rewind(position)  # a recurrent layer may be halfway through
            raise
        if cap := self.model.architecture.logit_cap:
            logits = np.tanh(logits / cap) * cap
        self.tokens += tokens
        return logits

    def rewind(self, length: int) -> None:
        length = min(length, len(self.tokens))
        while (reached := min(state.rewind(length) for state in self._states.values())) < length:
            length = reached
        del self.tokens[length:]

    def close(self) -> None:
        self.model.backend.close()

    def _start_afresh(self) -> None:
        self._passes.clear()
        self.rewind(0)

    def _pass(self, tokens: int, keep: int) -> Pass:
        width = sum(table.shape[1] for table in self.model.architecture.tables)
        found = self._passes.pop((tokens, keep), None) or self.model.backend.build_pass(
            lambda ops, rows: self._forward(ops, rows, tokens, keep), tokens, width
        )
        self._passes[tokens, keep] = found
        if len(self._passes) > _KEPT_PASSES:
            del self._passes[next(iter(self._passes))]
        return found

    def _forward(self, ops: Operations, rows: Activations, tokens: int, keep: int) -> Activations:
        weights = {**self.model.weights, **self._adapters, **rotaries_of(self.model.turnings, self._far_kinds)}
        walk, last_owner = Walk(ops, self.model.architecture, weights, rows), max(self._owners)
        for place, (visit, owner) in enumerate(zip(self._plan, self._owners, strict=True)):
            # Once the last state is written, nothing reads the output for tokens whose logits are not wanted.
            wanted = range(tokens - keep if place >= last_owner else 0, tokens)
            walk.visit(visit.layer, self._states[owner], visit.scale, wanted)
        return walk.logits()
