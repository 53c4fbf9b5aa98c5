"""The qualities that users choose between, and the encodings that they stand for."""

from dataclasses import dataclass

from engines.formats.encodings import ENCODINGS, Encoding
from engines.layers.parts import Tensor
from engines.models.architecture import Architecture


@dataclass(frozen=True)
class Quality:
    name: str
    layers: str | None  # None keeps the source's own floats
    vocabulary: str | None  # the embedding and the head, where an error reaches the logits undiluted
    cache: str

    def encoding(self, architecture: Architecture, tensor: Tensor, source: Encoding) -> Encoding:
        if not tensor.is_matrix:
            return ENCODINGS["float32"]
        name = self.vocabulary if tensor in (architecture.embedding.matrix, architecture.head.matrix) else self.layers
        return ENCODINGS[name] if name and not tensor.exact else source

    def encodings(self, architecture: Architecture) -> dict[str, Encoding]:
        """For sizing a model whose weights have not been seen yet, and are taken to be 16-bit."""
        return {t.name: self.encoding(architecture, t, ENCODINGS["bfloat16"]) for t in architecture.tensors()}


QUALITIES = {
    quality.name: quality
    for quality in (
        Quality("small", "int4", "int6", "float16"),
        Quality("balanced", "int5", "int8", "float16"),
        Quality("best", "int8", "int8", "float16"),
        Quality("original", None, None, "float32"),
    )
}
DEFAULT_QUALITY = "balanced"
