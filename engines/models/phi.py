"""Phi-3, 3.5 and 4, whose files hold several projections in one matrix."""

from engines.models.architecture import Architecture
from engines.models.config import Config
from engines.models.traits import Traits
from engines.models.transformer import assemble


def phi3(config: Config) -> Architecture:
    return assemble(config, Traits(config.get("hidden_act", "silu"), fused=True, window_everywhere=True))
