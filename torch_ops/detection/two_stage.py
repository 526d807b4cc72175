"""The R-CNNs as `accelerate` leaves them. Pickles name these classes. Their stages do the work."""

from torchvision.models import detection

from torch_ops.detection._exporting import call_for_any_size
from torch_ops.detection._stage import Stage


class FasterRCNN(detection.FasterRCNN, Stage):
    __call__ = call_for_any_size


class MaskRCNN(detection.MaskRCNN, Stage):
    __call__ = call_for_any_size


class KeypointRCNN(detection.KeypointRCNN, Stage):
    __call__ = call_for_any_size
