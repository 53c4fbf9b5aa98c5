"""The qualities that users choose between, and the layouts that they stand for."""

from dataclasses import dataclass

from engines.formats.encodings import ENCODINGS, Layout, plain
from engines.layers.parts import Tensor
from engines.models.architecture import Architecture


@dataclass(frozen=True)
class Quality:
    name: str
    layers: str | None  # None keeps the source's own numbers
    vocabulary: str | None  # the embedding and the head, where an error reaches the logits undiluted
    cache: str

    def layout(self, architecture: Architecture, tensor: Tensor, source: Layout) -> Layout:
        if not tensor.is_matrix:
            return ()
        name = self.vocabulary if tensor in (architecture.embedding.matrix, architecture.head.matrix) else self.layers
        return plain(ENCODINGS[name], tensor.shape[1]) if name and not tensor.exact else source

    def layouts(self, architecture: Architecture, source: str = "bfloat16") -> dict[str, Layout]:
        """For sizing a model whose weights have not been seen yet."""
        floats = ENCODINGS[source]
        return {t.name: self.layout(architecture, t, plain(floats, t.shape[-1])) for t in architecture.tensors()}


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
AS_IS = "as-is"  # of a source that is already quantised, whichever quality was asked for


def quality_named(name: str) -> Quality:
    return Quality(AS_IS, None, None, "float16") if name == AS_IS else QUALITIES[name]
