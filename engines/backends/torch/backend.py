"""Every operation as a few lines of float32 PyTorch. Weights are unpacked when they are loaded."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from engines.backends.operations import Forward, Norm, Pass, Projection
from engines.cache.key_values import BLOCK_TOKENS, KeyValueCache
from engines.formats.encodings import Encoding
from engines.formats.packed import Floats, PackedMatrix
from engines.layers.rotary import Rotary
from engines.task import Task


@dataclass(frozen=True)
class TorchOperations:
    position: int
    task: Task

    def project(self, x: Tensor, norm: Norm, projections: Sequence[Projection]) -> list[Tensor]:
        self.task.check()
        normalised = functional.rms_norm(x, x.shape[-1:], norm.weight, norm.epsilon)
        return [functional.linear(normalised, projection.matrix, projection.bias) for projection in projections]

    def add_projection(self, hidden: Tensor, x: Tensor, projection: Projection, scale: float) -> Tensor:
        return hidden + scale * functional.linear(x, projection.matrix, projection.bias)

    def add_gated(self, hidden: Tensor, gate: Tensor, up: Tensor, down: Projection, scale: float) -> Tensor:
        return self.add_projection(hidden, functional.silu(gate) * up, down, scale)

    def last(self, x: Tensor, tokens: int) -> Tensor:
        return x[-tokens:]

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, rotary: Rotary, cache: KeyValueCache, scale: float
    ) -> Tensor:
        tokens, end = len(queries), self.position + len(queries)
        queries, keys, values = (x.reshape(tokens, -1, cache.head_size) for x in (queries, keys, values))
        turns = torch.from_numpy(rotary.turns(self.position, tokens)).to(queries.device)
        limit = torch.finfo(cache.blocks[0].dtype).max
        entries = torch.stack([_rotate(keys, turns), values], dim=1).clamp(-limit, limit)
        for position, entry in enumerate(entries, self.position):
            cache.blocks[position // BLOCK_TOKENS][position % BLOCK_TOKENS] = entry
        all_keys, all_values = torch.cat(cache.blocks)[:end].float().permute(1, 2, 0, 3)  # [heads, end, size]
        visible = torch.ones(tokens, end, dtype=torch.bool, device=queries.device).tril(self.position)
        mixed = functional.scaled_dot_product_attention(
            _rotate(queries, turns).transpose(0, 1), all_keys, all_values, visible, scale=scale, enable_gqa=True
        )
        return mixed.transpose(0, 1).reshape(tokens, -1)


def _rotate(heads: Tensor, turns: Tensor) -> Tensor:
    (low, high), (cosine, sine) = heads.chunk(2, dim=-1), turns.chunk(2, dim=1)
    return torch.cat([low * cosine - high * sine, high * cosine + low * sine], dim=-1)


class TorchBackend:
    name = "torch"

    def __init__(self, cache: Encoding, threads: int, device: str = "cpu") -> None:
        torch.set_num_threads(threads)
        self._cache_type: torch.dtype = getattr(torch, cache.name)
        self._device = torch.device(device)

    def matrix(self, packed: PackedMatrix) -> Tensor:
        return self.vector(packed.unpack())

    def vector(self, values: Floats) -> Tensor:
        return torch.from_numpy(values).to(self._device).contiguous()

    def key_value_cache(self, key_heads: int, head_size: int, context: int) -> KeyValueCache:
        shape = (BLOCK_TOKENS, 2, key_heads, head_size)  # 2: key, value
        return KeyValueCache(
            key_heads, head_size, lambda index: torch.zeros(shape, dtype=self._cache_type, device=self._device)
        )

    def build_pass(self, forward: Forward, tokens: int, width: int) -> Pass:
        def run(hidden: Floats, position: int, task: Task) -> Floats:
            result: Floats = forward(TorchOperations(position, task), self.vector(hidden)).cpu().numpy()
            return result

        return run

    def close(self) -> None:
        """Nothing outlives the tensors."""
