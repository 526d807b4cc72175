"""Swaps the stages of a torchvision detector for ours."""

import math
import warnings
from typing import Any, TypeVar

from torch import nn
from torchvision.models.detection import _utils
from torchvision.ops import box_iou

from torch_ops.detection import stages
from torch_ops.detection.anchor_generator import AnchorGenerator
from torch_ops.detection.pooler import MultiScaleRoIAlign

_Model = TypeVar("_Model", bound=nn.Module)
_REPLACEMENTS: list[type] = [
    AnchorGenerator,
    MultiScaleRoIAlign,
    stages.RegionProposalNetwork,
    stages.RoIHeads,
    stages.GeneralizedRCNNTransform,
]


def _customisation(module: nn.Module, original: type) -> str | None:
    """What the user changed that our class would bypass, if anything."""
    settings = vars(module)
    if type(module) is not original:
        return f"it is a {type(module).__name__}, a subclass of torchvision's"
    for name in settings:
        if callable(getattr(original, name, None)):
            return f"its {name} has been replaced"
    for name, plain in (("proposal_matcher", _utils.Matcher), ("box_coder", _utils.BoxCoder)):
        if name in settings and type(settings[name]) is not plain:
            return f"its {name} has been replaced"
    if settings.get("box_similarity", box_iou) is not box_iou:
        return "its box_similarity has been replaced"
    if original is stages.RegionProposalNetwork.__base__:
        coder = settings["box_coder"]
        if set(coder.weights) != {1} or coder.bbox_xform_clip != math.log(1000 / 16):
            return "its box_coder has other settings than the default"
    return None


def accelerate(model: _Model) -> _Model:
    """Puts torch_ops into a torchvision Faster, Mask or Keypoint R-CNN, in place, and returns it.

    Detections, losses, gradients and `state_dict` keys stay as they were. A stage that has been
    subclassed or patched is left alone, with a warning.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"accelerate: model must be a torch.nn.Module; got {type(model).__name__}")
    found: list[tuple[str, Any, type]] = [
        (name, module, ours)
        for name, module in model.named_modules()
        for ours in _REPLACEMENTS
        if isinstance(module, ours.__bases__[0])
    ]
    if all(ours is stages.GeneralizedRCNNTransform for _, _, ours in found):
        raise ValueError(
            f"accelerate: found nothing to replace in {type(model).__name__}. It takes a "
            "torchvision Faster, Mask or Keypoint R-CNN, before any scripting or export."
        )
    for name, module, ours in found:
        if isinstance(module, ours):
            continue
        if reason := _customisation(module, ours.__bases__[0]):
            warnings.warn(
                f"accelerate: left {name or 'the model'} as it is: {reason}", stacklevel=2
            )
        else:
            # Unlike patched methods, a new class survives pickling and scripting.
            module.__class__ = ours
    return model
