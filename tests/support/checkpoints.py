"""Slow writers of quantised checkpoints, straight from the formats' definitions.

Each takes a generator and a matrix's size, and returns random arrays and the [rows, columns] weights that they mean.
"""

import shutil

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from tests.support.models import edit_json

_SPREAD = 0.4  # of the weights


def bit_strings(numbers, bits):
    """Each row becomes one little-endian string of bits, in 32-bit words."""
    string = (numbers[..., None] >> np.arange(bits) & 1).reshape(len(numbers), -1)
    string = np.pad(string, ((0, 0), (0, -string.shape[1] % 32))).reshape(len(numbers), -1, 32)
    return (string << np.arange(32)).sum(axis=-1).astype(np.uint32).view(np.int32)


def _random_matrix(rng, rows, columns, bits, groups, symmetric):
    size = groups.max() + 1, rows
    codes = rng.integers(0, 2**bits, (columns, rows))
    zeros = np.full(size, 2 ** (bits - 1)) if symmetric else rng.integers(0, 2**bits, size)
    scales = (rng.uniform(0.5, 1, size) * _SPREAD / 2**bits).astype(np.float16)
    return codes, zeros, scales, ((codes - zeros[groups]) * scales[groups].astype(np.float64)).T


def gptq(rng, rows, columns, bits=4, group=32, act_order=False, symmetric=False, version="1", g_idx=True):
    groups = np.arange(columns) // (columns if group == -1 else group)
    if act_order:
        groups = np.random.default_rng(columns).permutation(groups)  # the same for matrices that share their input
    codes, zeros, scales, weights = _random_matrix(rng, rows, columns, bits, groups, symmetric)
    if version == "2":
        qzeros = bit_strings(zeros, bits)
    elif bits == 3 and version == "early":
        taken = np.array([int(("001" * 12)[start:][:32], 2) for start in (0, 2, 1)] * (rows // 32), np.uint32)
        qzeros = bit_strings(zeros, bits) - taken.view(np.int32)
    elif bits == 3:
        qzeros = bit_strings((zeros - 1) % 8, bits)
    else:
        qzeros = bit_strings(zeros, bits) - bit_strings(np.ones_like(zeros), bits)
    arrays = {"qweight": bit_strings(codes.T, bits).T, "qzeros": qzeros, "scales": scales}
    return arrays | ({"g_idx": groups.astype(np.int32)} if g_idx else {}), weights


def oldest_gptq(rng, rows, columns, bits=4):
    codes, zeros, scales, _ = _random_matrix(rng, rows, columns, bits, np.zeros(columns, int), False)
    zeros, scales = (zeros * scales).astype(np.float16).astype(np.float32), scales.astype(np.float32)
    arrays = {"qweight": bit_strings(codes.T, bits).T, "zeros": zeros.T, "scales": scales.T}
    return arrays | {"bias": np.zeros(rows, np.float32)}, (codes * scales - zeros).T


def awq(rng, rows, columns, group=32):
    codes, zeros, scales, weights = _random_matrix(rng, rows, columns, 4, np.arange(columns) // group, False)
    shuffled = [start + place for start in range(0, rows, 8) for place in (0, 2, 4, 6, 1, 3, 5, 7)]
    arrays = {"qweight": bit_strings(codes[:, shuffled], 4), "qzeros": bit_strings(zeros[:, shuffled], 4)}
    return arrays | {"scales": scales}, weights


def exl2(rng, rows, columns, groups=((6, 32), (3, 64))):
    """`groups` are bits and columns. The last is repeated until the columns run out."""
    padded, words, table, roots, largest, stored = rows + -rows % 32, [], [], [], [], []
    while (left := columns - sum(map(len, stored))) > 0:
        bits, size = groups[min(len(stored), len(groups) - 1)]
        codes = rng.integers(0, 2**bits, (min(size, left), padded))
        table += [bits, sum(map(len, words))]
        words.append(bit_strings(codes.T, bits).T)
        roots.append(rng.integers(0, 16, padded))
        largest.append(np.float16(rng.uniform(1, 2) * _SPREAD / 2**bits))
        scales = ((roots[-1] + 1) ** 2).astype(np.float16) * (largest[-1] / np.float16(256))
        stored.append((codes - 2 ** (bits - 1)) * scales.astype(np.float64))
    places = rng.permutation(columns)
    arrays = {
        "q_weight": np.concatenate(words),
        "q_groups": np.array(table, np.int16),
        "q_scale": bit_strings(np.array(roots), 4),
        "q_scale_max": np.array(largest),
        "q_invperm": places.astype(np.int32),
    }
    return arrays, np.concatenate(stored)[places, :rows].T


def as_tensors(module, arrays):
    return {f"{module}.{part}": torch.from_numpy(np.array(array, order="C")) for part, array in arrays.items()}


def quantised_copy(plain, target, write, settings=None, head=False):
    """Replaces the projections in a copy of `plain` by random quantised ones, and in `plain` by what those mean."""
    shutil.copytree(plain, target)
    rng, floats, tensors = np.random.default_rng(0), load_file(plain / "model.safetensors"), {}
    for name, tensor in sorted(floats.items()):
        module, _, kind = name.rpartition(".")
        if kind == "weight" and (module.endswith(("_proj", ".w1", ".w2", ".w3")) or (head and module == "lm_head")):
            arrays, weights = write(rng, *tensor.shape)
            tensors |= as_tensors(module, arrays)
            floats[name] = torch.from_numpy(np.array(weights, np.float32, order="C"))
        else:
            tensors[name] = floats[name] = tensor.clone()
    save_file(tensors, target / "model.safetensors")
    save_file(floats, plain / "model.safetensors")
    if settings:
        edit_json(target / "config.json", quantization_config=settings)
    return target
