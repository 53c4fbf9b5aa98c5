"""The Llama family: Llama 2 and 3, SmolLM2, TinyLlama and their kin. Defaults are those of transformers."""

from engines.layers.attention import Attention
from engines.layers.feed_forward import GatedFeedForward
from engines.layers.parts import Linear, RmsNorm
from engines.models.architecture import Architecture, Layer
from engines.models.config import MOST_LAYERS, Config, Unsupported

# Their frequencies are the same at every position within the context.
_FIXED_POSITION_SCALINGS = ("default", "linear", "dynamic", "llama3", "yarn")


def describe(config: Config) -> Architecture:
    width, inner = config.count("hidden_size"), config.count("intermediate_size")
    heads = config.count("num_attention_heads")
    key_heads, head_size = config.count("num_key_value_heads", heads), config.count("head_dim", width // heads)
    epsilon = config.get("rms_norm_eps", 1e-6)
    attention_bias, feed_forward_bias = config.get("attention_bias", False), config.get("mlp_bias", False)
    if heads % key_heads or head_size % 2:
        raise Unsupported("its attention heads do not divide evenly")
    _refuse_variants(config)

    def layer(name: str) -> Layer:
        attention = Attention(
            RmsNorm(f"{name}.input_layernorm", width, epsilon),
            query=Linear(f"{name}.self_attn.q_proj", heads * head_size, width, attention_bias),
            key=Linear(f"{name}.self_attn.k_proj", key_heads * head_size, width, attention_bias),
            value=Linear(f"{name}.self_attn.v_proj", key_heads * head_size, width, attention_bias),
            output=Linear(f"{name}.self_attn.o_proj", width, heads * head_size, attention_bias),
            head_size=head_size,
        )
        feed_forward = GatedFeedForward(
            RmsNorm(f"{name}.post_attention_layernorm", width, epsilon),
            gate=Linear(f"{name}.mlp.gate_proj", inner, width, feed_forward_bias),
            up=Linear(f"{name}.mlp.up_proj", inner, width, feed_forward_bias),
            down=Linear(f"{name}.mlp.down_proj", width, inner, feed_forward_bias),
        )
        return Layer(attention, feed_forward)

    embedding = Linear("model.embed_tokens", config.count("vocab_size"), width)
    return Architecture(
        embedding,
        tuple(layer(f"model.layers.{index}") for index in range(config.count("num_hidden_layers", most=MOST_LAYERS))),
        RmsNorm("model.norm", width, epsilon),
        head=embedding if config.get("tie_word_embeddings", False) else Linear("lm_head", embedding.rows, width),
        context=config.count("max_position_embeddings", 2048),
    )


def _refuse_variants(config: Config) -> None:
    if (activation := config.get("hidden_act", "silu")) not in ("silu", "swish"):
        raise Unsupported(f"it uses the activation {activation!r}")
    positions: dict[str, object] = config.get("rope_scaling", {}) or config.get("rope_parameters", {})
    if (scaling := positions.get("rope_type", positions.get("type", "default"))) not in _FIXED_POSITION_SCALINGS:
        raise Unsupported(f"it uses the position scaling {scaling!r}")
