"""The number types of GGUF tensors that Lamina reads."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    name: str
    block_weights: int  # blocks run along a row
    block_bytes: int
    encoding: str = "int8"
    kept: bool = True  # otherwise the gguf package decodes it, and it is rounded to the encoding

    @property
    def is_quantised(self) -> bool:
        return self.block_weights > 1


# By the number that stands for it in a file.
KINDS = {
    0: Kind("F32", 1, 4, "float32"),
    1: Kind("F16", 1, 2, "float16"),
    30: Kind("BF16", 1, 2, "bfloat16"),
    2: Kind("Q4_0", 32, 18, "int4"),
    3: Kind("Q4_1", 32, 20, "int4_minimums"),
    6: Kind("Q5_0", 32, 22, "int5"),
    7: Kind("Q5_1", 32, 24, "int5_minimums"),
    8: Kind("Q8_0", 32, 34, "int8"),
    10: Kind("Q2_K", 256, 84, "q2_k"),
    11: Kind("Q3_K", 256, 110, "q3_k"),
    12: Kind("Q4_K", 256, 144, "q4_k"),
    13: Kind("Q5_K", 256, 176, "q5_k"),
    14: Kind("Q6_K", 256, 210, "q6_k"),
    20: Kind("IQ4_NL", 32, 18, "iq4_nl"),
    23: Kind("IQ4_XS", 256, 136, "iq4_xs"),
    16: Kind("IQ2_XXS", 256, 66, kept=False),
    17: Kind("IQ2_XS", 256, 74, kept=False),
    18: Kind("IQ3_XXS", 256, 98, kept=False),
    19: Kind("IQ1_S", 256, 50, kept=False),
    21: Kind("IQ3_S", 256, 110, kept=False),
    22: Kind("IQ2_S", 256, 82, kept=False),
    29: Kind("IQ1_M", 256, 56, kept=False),
    34: Kind("TQ1_0", 256, 54, kept=False),
    35: Kind("TQ2_0", 256, 66, kept=False),
    39: Kind("MXFP4", 32, 17, kept=False),
    40: Kind("NVFP4", 64, 36, kept=False),
}
