"""Gives a GGUF file's tensors their Hugging Face names, and undoes what llama.cpp's converter did to them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from engines.formats.codes import Order
from engines.formats.gguf.config import OUTER_NAMES, Fields, config_of
from engines.formats.gguf.header import invalid, local_header
from engines.formats.gguf.tensor import GgufTensor
from engines.formats.readers.reader import SourceTensor
from engines.layers.delta_net import LINEAR
from engines.models.registry import describe

Named = Iterator[tuple[str, GgufTensor]]

_IN_LAYER = re.compile(r"blk\.(\d{1,6})\.(.*)", re.ASCII | re.DOTALL)
_EXPERT = re.compile(r"ffn_(gate|up|down)\.(\d+)\.weight")  # as older files name them
_NAMES = {
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "post_attention_norm": "post_attention_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "post_ffw_norm": "post_feedforward_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
    "ffn_gate_inp": "mlp.gate",
    "ffn_gate_shexp": "mlp.shared_expert.gate_proj",
    "ffn_up_shexp": "mlp.shared_expert.up_proj",
    "ffn_down_shexp": "mlp.shared_expert.down_proj",
    "ffn_gate_inp_shexp": "mlp.shared_expert_gate",
    "attn_qkv": "linear_attn.in_proj_qkv",
    "attn_gate": "linear_attn.in_proj_z",
    "ssm_alpha": "linear_attn.in_proj_a",
    "ssm_beta": "linear_attn.in_proj_b",
    "ssm_conv1d": "linear_attn.conv1d",
    "ssm_a": "linear_attn.A_log",
    "ssm_dt.bias": "linear_attn.dt_bias",
    "ssm_norm": "linear_attn.norm",
    "ssm_out": "linear_attn.out_proj",
}
_FOUR_NORMS = {"ffn_norm": "pre_feedforward_layernorm"}
_FAMILY_NAMES = {
    "mixtral": {"ffn_gate_inp": "block_sparse_moe.gate"},
    "gemma2": _FOUR_NORMS,
    "gemma3_text": _FOUR_NORMS,
    "phi3": {"ffn_up": "mlp.gate_up_proj"},
}
_MIXTRAL_EXPERTS = {"gate": "w1", "up": "w3", "down": "w2"}


def read_gguf(folder: Path, files: Sequence[str]) -> dict[str, SourceTensor]:
    header = local_header(folder, files)
    config = config_of(header)
    plus_one = {tensor.name for tensor in describe(config).tensors() if tensor.offset}
    layers = _Layers(config)
    tensors: dict[str, GgufTensor] = {}
    for name, stored in header.tensors.items():
        tensor = GgufTensor(folder, stored, stored.shape)
        if name in OUTER_NAMES:
            tensors[OUTER_NAMES[name]] = tensor
        elif (found := _IN_LAYER.fullmatch(name)) and not _drafts(index := int(found[1]), config, header.metadata):
            tensors |= {f"model.layers.{index}.{own}": part for own, part in layers.restore(index, found[2], tensor)}
    return {name: replace(t, restore=lambda w: w - 1) if name in plus_one else t for name, t in tensors.items()}


def _drafts(index: int, config: Fields, metadata: Fields) -> bool:
    """The layers of the multi-token head follow the model's own."""
    return bool(config["num_hidden_layers"] <= index < metadata[f"{metadata['general.architecture']}.block_count"])


def _swapped(outer: int, inner: int, size: int = 1) -> Order:
    """The places of [outer, inner, size], listed as [inner, outer, size]."""
    return np.arange(outer * inner * size, dtype=np.int32).reshape(outer, inner, size).swapaxes(0, 1).ravel()


class _Layers:
    def __init__(self, config: Fields) -> None:
        self._config, self._family = config, config["model_type"]
        self._names = _NAMES | _FAMILY_NAMES.get(self._family, {})

    def restore(self, index: int, name: str, tensor: GgufTensor) -> Named:
        """Names are within the layer. One that is unknown is passed on, to be refused."""
        module, dot, ending = name.partition(".")
        is_recurrent = self._config.get("layer_types", [])[index : index + 1] == [LINEAR]
        if module == "attn_qkv" and not is_recurrent:
            for own, part in self._projections(name, tensor):
                yield from self.restore(index, f"{own}.{ending}", part)
        elif module.endswith("_exps") and ending == "weight":
            yield from self._experts(name, module.split("_")[1:-1], tensor)
        elif expert := _EXPERT.fullmatch(name):
            yield self._expert_name(int(expert[2]), expert[1]), tensor
        else:
            tensor = self._untiled(name, module, tensor) if is_recurrent else self._unpaired(name, module, tensor)
            if module == "ffn_gate_inp_shexp" and len(tensor.shape) == 1:
                tensor = tensor.reshaped(1, *tensor.shape)
            yield self._names.get(name) or self._names.get(module, module) + dot + ending, tensor

    def _projections(self, name: str, tensor: GgufTensor) -> Named:
        keys = self._config["num_key_value_heads"] * self._config["head_dim"]
        if (queries := tensor.shape[0] - 2 * keys) <= 0 or (len(tensor.shape) == 1 and tensor.stored.kind.is_quantised):
            raise invalid(name)
        yield "attn_q", tensor.part(0, queries)
        yield "attn_k", tensor.part(queries, keys)
        yield "attn_v", tensor.part(queries + keys, keys)

    def _experts(self, name: str, roles: list[str], tensor: GgufTensor) -> Named:
        """From [experts, rows of each role in turn, columns]."""
        experts = self._config.get("num_experts") or self._config.get("num_local_experts")
        if len(tensor.shape) != 3 or tensor.shape[0] != experts or not roles or tensor.shape[1] % len(roles):
            raise invalid(name)
        rows, matrix = tensor.shape[1] // len(roles), tensor.reshaped(experts * tensor.shape[1], tensor.shape[2])
        for place in range(experts * len(roles)):
            expert, role = divmod(place, len(roles))
            yield self._expert_name(expert, roles[role]), matrix.part(place * rows, rows)

    def _expert_name(self, expert: int, role: str) -> str:
        if self._family == "mixtral":
            return f"block_sparse_moe.experts.{expert}.{_MIXTRAL_EXPERTS.get(role, role)}.weight"
        return f"mlp.experts.{expert}.{role}_proj.weight"

    def _unpaired(self, name: str, module: str, tensor: GgufTensor) -> GgufTensor:
        """In Llama's files, the two channels of a head that turn together are neighbours."""
        if self._family not in ("llama", "mixtral") or module not in ("attn_q", "attn_k"):
            return tensor
        size = self._config["head_dim"]
        if tensor.shape[0] % size:
            raise invalid(name)
        heads = np.arange(0, tensor.shape[0], size, dtype=np.int32)
        return replace(tensor, row_order=(heads[:, None] + _swapped(size // 2, 2)).ravel())

    def _untiled(self, name: str, module: str, tensor: GgufTensor) -> GgufTensor:
        """The file lists the first value head of every key head, then the second, and so on."""
        keys, values = self._config["linear_num_key_heads"], self._config["linear_num_value_heads"]
        size = self._config["linear_value_head_dim"]
        if module == "ssm_a":
            tensor = replace(tensor, restore=lambda decays: np.log(-decays))
        if module == "ssm_conv1d" and len(tensor.shape) == 2:
            tensor = tensor.reshaped(tensor.shape[0], 1, tensor.shape[1])
        if keys == values or not module.startswith(("ssm", "attn_qkv", "attn_gate")) or module == "ssm_norm":
            return tensor
        if module == "ssm_out":
            if tensor.shape[-1] != values * size:
                raise invalid(name)
            return replace(tensor, column_order=_swapped(keys, values // keys, size))
        size = size if module in ("attn_qkv", "attn_gate", "ssm_conv1d") else 1
        if (before := tensor.shape[0] - values * size) < 0:  # queries and keys
            raise invalid(name)
        order = np.concatenate([np.arange(before, dtype=np.int32), before + _swapped(values // keys, keys, size)])
        return replace(tensor, row_order=order)
