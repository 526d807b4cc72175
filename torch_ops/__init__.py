"""Fast, safe forward kernels for detection and upsampling operators."""

from torch_ops.region_pool import RoIAlign, RoIPool, roi_align, roi_pool

__all__ = ["RoIAlign", "RoIPool", "roi_align", "roi_pool"]
