"""The calls at which ours beats the original by more than `patch`'s detour costs."""

import torch
from torch import Tensor


def _samples(rois: Tensor, scale: float, bins: int, ratio: int) -> float:
    """In a box. The first stands for all, since reading them would cost more than it can save."""
    if ratio > 0 or rois.shape[0] == 0:
        return bins * ratio * ratio
    _, x1, y1, x2, y2 = rois[0].tolist()
    return max(bins, (x2 - x1) * (y2 - y1) * scale * scale)


def _copying(input: Tensor) -> float:
    """torchvision first makes the whole input contiguous."""
    return 0 if input.is_contiguous() else input.numel() / 4


class Wins:
    """On the CPU. `python -m benchmarks.patch --random SEED` shows where these are wrong.

    Costs are in units of torchvision's time for one sample of one channel in roi_align.
    """

    # torchvision computes the coordinates of half types in those types, and so another result.
    types: tuple[torch.dtype, ...] = torch.float32, torch.float64
    least_suppressed_boxes = 1

    def at_roi_align(
        self, input: Tensor, rois: Tensor, scale: float, bins: int, ratio: int
    ) -> bool:
        """A box of ours costs no more than torchvision's does before its first sample."""
        placing_a_sample, our_call = 3, 14_000
        per_box = _samples(rois, scale, bins, ratio) * (input.shape[1] + placing_a_sample)
        return rois.shape[0] * per_box + _copying(input) >= our_call

    def at_sensitive(
        self, input: Tensor, rois: Tensor, scale: float, bins: int, ratio: int | None
    ) -> bool:
        """`ratio` is None for ps_roi_pool."""
        our_bin, our_box, our_call = 5, 100, 40_000
        samples = _samples(rois, scale, bins, ratio or 0)
        per_channel = 5 * samples if ratio is not None else 6 * bins + samples / 4
        per_box = per_channel * input.shape[1] / max(bins, 1) - our_bin * bins
        return rois.shape[0] * (per_box - our_box) + _copying(input) >= our_call

    def at_shuffling(self, input: Tensor) -> bool:
        return input.numel() >= 1 << 14

    def at_interleaved_shuffle(self, input: Tensor, factor: int) -> bool:
        """torch is vectorised once the result has 8 channels, but gets no huge pages."""
        if input.shape[1] < 8 * factor * factor:
            return input.numel() >= 1 << 15
        return input.nbytes >= (1 << 20 if factor < 4 else 32 << 20)


class _CudaWins(Wins):
    """From the smallest calls that win clearly on the H100 of docs/performance.md."""

    types = (torch.float32,)
    least_suppressed_boxes = 100

    def at_roi_align(
        self, input: Tensor, rois: Tensor, scale: float, bins: int, ratio: int
    ) -> bool:
        channels = input.shape[1]
        return channels >= 3 and rois.shape[0] * channels * bins >= 2_500_000

    def at_shuffling(self, input: Tensor) -> bool:
        return input.nbytes >= 24_000_000


CPU, CUDA = Wins(), _CudaWins()
