"""The photos that the examples use."""

from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image, ImageOps
from torch import Tensor


def load_photo(path: Path | None = None, sample: str = "astronaut") -> Tensor:
    """`[3, H, W]` uint8, from a file or from scikit-image's samples."""
    if path is None:
        pixels = getattr(skimage.data, sample)()
    else:
        pixels = np.array(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
    return torch.from_numpy(pixels).permute(2, 0, 1)
