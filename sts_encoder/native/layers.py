"""Lays a linear layer's weights out as the `Panel`s of linear.h."""

import numpy as np

PANEL = 16
SHORT_INPUT_PEAK = 8191
# AVX2 adds two products of an input of up to 255 in 16 bits, so two weights' sizes must stay within 128.
BYTE_PAIR_PEAK = 127


def pack_layer(weight: np.ndarray, bias: np.ndarray, bits: int = 16) -> np.ndarray:
    """With the finest weights that cannot overflow."""
    sizes, (columns, depth) = np.abs(weight, dtype=np.float64), weight.shape
    if bits == 8:
        scales = (sizes[:, ::2] + sizes[:, 1::2]).max(axis=1) / BYTE_PAIR_PEAK
    else:
        largest_sum = 2**31 // SHORT_INPUT_PEAK - depth
        scales = np.maximum(sizes.max(axis=1) / 32767, sizes.sum(axis=1) / largest_sum)
    scales = scales.clip(1e-30)
    whole = np.rint(weight / scales[:, None]).astype(f"int{bits}")
    parts = [bias.astype(np.float32), scales.astype(np.float32)]
    if bits == 8:
        parts.append(whole.sum(axis=1, dtype=np.int32))
    parts.append(np.ascontiguousarray(whole.reshape(columns // PANEL, PANEL, -1, 32 // bits).swapaxes(1, 2)))
    panels = np.hstack([part.reshape(columns // PANEL, -1).view(np.uint8) for part in parts])
    layer = aligned(panels.size)
    layer[:] = panels.ravel()
    return layer


def aligned(size: int) -> np.ndarray:
    """Bytes that start on a cache line."""
    room = np.empty(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size]
