"""A GGUF file's rotary settings, as the rope_parameters of a config.json."""

from engines.formats.gguf.settings import Fields, Settings
from engines.models.config import Unsupported

FREQUENCY_DIVISORS = "rope_freqs.weight"
NEAR_FACTORS, FAR_FACTORS = "rope_factors_short.weight", "rope_factors_long.weight"


def positions_of(settings: Settings, partial: bool = False, usual_base: float = 10000.0) -> Fields:
    """`partial` says that the family can leave some of a head's channels unturned."""
    fields: Fields = {"rope_type": "default", "rope_theta": settings.positive("rope.freq_base", usual_base)}
    turned = settings.count("rope.dimension_count", settings.head_size, most=settings.head_size)
    if partial:
        fields["partial_rotary_factor"] = turned / settings.head_size
    elif turned != settings.head_size:
        raise Unsupported("it turns only a part of each attention head")
    scaling = settings.get("rope.scaling.type", "linear")
    factor = settings.get("rope.scaling.factor", settings.get("rope.scale_linear", 0.0))
    trained, magnitude = settings.trained_context, settings.positive("rope.scaling.attn_factor", 1.0)
    if FAR_FACTORS in settings.header.tensors:
        scaled = {"original_max_position_embeddings": trained, "factor": settings.count("context_length") / trained}
        return fields | scaled | {"rope_type": "longrope", "attention_factor": magnitude}
    is_plain = magnitude == 1 and not settings.get("rope.scaling.yarn_log_multiplier", 0.0)
    if scaling not in ("none", "linear", "yarn") or not is_plain:
        raise Unsupported(f"it uses an unknown form of the position scaling {scaling[:80]!r}")
    if scaling in ("linear", "yarn") and factor > 0:
        fields |= {"rope_type": scaling, "factor": factor}
    if fields["rope_type"] == "yarn":
        fields |= {
            "original_max_position_embeddings": trained,
            "beta_fast": settings.positive("rope.scaling.yarn_beta_fast", 32.0),
            "beta_slow": settings.positive("rope.scaling.yarn_beta_slow", 1.0),
        }
        # A value below 1 comes from a config's attn_factor, which transformers and llama.cpp both ignore.
        if (magnitude := settings.get("rope.scaling.yarn_attn_factor", 0.0)) >= 1:
            fields["attention_factor"] = magnitude
    return fields


def sliding_positions_of(settings: Settings) -> Fields:
    return {"rope_type": "default", "rope_theta": settings.positive("rope.freq_base_swa", 10000.0)}
