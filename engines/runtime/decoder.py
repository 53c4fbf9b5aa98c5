"""Walks a layer plan over a model's weights: tokens in, logits out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from engines.backends.operations import Activations, Backend, Operations, Pass
from engines.cache.recurrent import RecurrentState
from engines.formats.index import Turning
from engines.formats.packed import Floats, PackedMatrix
from engines.layers.parts import Weights
from engines.layers.rotary import Rotary
from engines.models.architecture import Architecture
from engines.runtime.placement import PASS_TOKENS
from engines.runtime.plan import Plan, state_owners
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

    def rotaries(self, far_kinds: frozenset[str]) -> dict[str, Rotary]:
        return {
            kind: Rotary(
                np.array(t["far_frequencies"] if kind in far_kinds else t["frequencies"], np.float32), t["magnitude"]
            )
            for kind, t in self.turnings.items()
        }


class Decoder:
    """One sequence of tokens and what the layers remember of it."""

    def __init__(self, model: Model, plan: Plan, context: int) -> None:
        self.model = model
        self.context = context
        self.tokens: list[int] = []
        self._plan = plan
        layers = model.architecture.layers
        # State belongs to a position in the plan, so a repeated layer has a cache for each visit.
        self._owners = state_owners(plan, model.architecture)
        self._states = {
            at: layers[plan[at].layer].attention.new_state(model.backend, context) for at in set(self._owners)
        }
        self._passes: dict[tuple[int, int], Pass] = {}  # the most recently used comes last
        self._far_kinds: frozenset[str] = frozenset()

    @property
    def needs_snapshots(self) -> bool:
        """If so, it can go back only to where one of its last passes of several tokens began."""
        return any(isinstance(state, RecurrentState) for state in self._states.values())

    def expect(self, length: int) -> None:
        """Say how long the text is about to be. A model with long rope forgets it all when that crosses its limit."""
        if (far_kinds := self.model.far_kinds(length)) != self._far_kinds:
            self._far_kinds = far_kinds
            self._passes.clear()
            self.rewind(0)

    def feed(self, tokens: Sequence[int], task: Task, keep: int = 1) -> Floats:
        """Read up to PASS_TOKENS tokens and return logits [keep, vocabulary] for the last `keep` of them.

        The logits are valid until the model's next pass. If the task is stopped, the decoder rewinds.
        """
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
        """Forget all but the first `length` tokens, or more if some layer cannot stop there."""
        length = min(length, len(self.tokens))
        while (reached := min(state.rewind(length) for state in self._states.values())) < length:
            length = reached
        del self.tokens[length:]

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
        architecture, weights = self.model.architecture, {**self.model.weights, **self.model.rotaries(self._far_kinds)}
        embedding, last_owner = architecture.layer_embedding, max(self._owners)
        hidden, inputs = embedding.start(ops, weights, rows) if embedding else (rows, None)
        for place, (visit, owner) in enumerate(zip(self._plan, self._owners, strict=True)):
            layer = architecture.layers[visit.layer]
            # Once the last state is written, nothing reads the output for tokens whose logits are not wanted.
            wanted = range(tokens - keep if place >= last_owner else 0, tokens)
            hidden = layer.attention(ops, weights, hidden, self._states[owner], visit.scale, wanted)
            hidden = layer.feed_forward(ops, weights, hidden, visit.scale)
            if inputs and layer.input_gate:
                given = inputs.of_layer(ops, weights, visit.layer, len(wanted))
                hidden = layer.input_gate(ops, weights, hidden, given, visit.scale)
            if layer.scalar:
                hidden = ops.rescale(hidden, weights[layer.scalar.name], visit.scale)
        return ops.project(hidden, architecture.final_norm.bind(weights), [architecture.head.bind(weights)])[0]
