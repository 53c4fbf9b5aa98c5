"""Has transformers work out a model's rotary frequencies."""

from typing import Any

import torch
from transformers import AutoModel

from engines.formats.index import Turning
from engines.layers.attention import FULL, SLIDING


def resolve_rotaries(config: Any) -> dict[str, Turning]:
    """Taken from the family's own rotary module, so that every kind of scaling is exactly the oracle's."""
    with torch.device("meta"):
        module = type(AutoModel.from_config(config, trust_remote_code=False).rotary_emb)
    rotary, rotaries = module(config), {}
    for kind in (FULL, SLIDING):
        has_own = kind in config.rope_parameters
        prefix, parameters = (f"{kind}_", config.rope_parameters[kind]) if has_own else ("", config.rope_parameters)
        if not hasattr(rotary, f"{prefix}inv_freq"):
            continue  # the model has no layer of this kind
        frequencies = getattr(rotary, f"{prefix}inv_freq").tolist()
        near_tokens = far_frequencies = None
        if parameters["rope_type"] == "longrope":
            near_tokens, far = parameters["original_max_position_embeddings"], module(config)
            far(torch.zeros(1), torch.tensor([[near_tokens]]), *([kind] if has_own else []))
            far_frequencies = getattr(far, f"{prefix}inv_freq").tolist()
        magnitude = float(getattr(rotary, f"{prefix}attention_scaling"))
        rotaries[kind] = Turning(
            frequencies=frequencies, magnitude=magnitude, near_tokens=near_tokens, far_frequencies=far_frequencies
        )
    return rotaries
