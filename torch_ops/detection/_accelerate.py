"""Swaps the stages of a torchvision detector for ours."""

import warnings
from typing import Any, TypeVar

from torch import nn

from torch_ops.detection import single_stage, two_stage
from torch_ops.detection.anchor_generator import AnchorGenerator, DefaultBoxGenerator
from torch_ops.detection.pooler import MultiScaleRoIAlign
from torch_ops.detection.proposal_network import RegionProposalNetwork
from torch_ops.detection.region_heads import RoIHeads
from torch_ops.detection.transform import GeneralizedRCNNTransform

_Model = TypeVar("_Model", bound=nn.Module)
_REPLACEMENTS: list[type] = [
    AnchorGenerator,
    DefaultBoxGenerator,
    MultiScaleRoIAlign,
    RegionProposalNetwork,
    RoIHeads,
    GeneralizedRCNNTransform,
    single_stage.RetinaNet,
    single_stage.FCOS,
    single_stage.SSD,
]
# These only ease export, so a subclass loses no speed by keeping its class.
_WHOLE_MODELS: dict[type, type] = {
    ours.__bases__[0]: ours
    for ours in (two_stage.FasterRCNN, two_stage.MaskRCNN, two_stage.KeypointRCNN)
}


def _swap(module: Any, ours: Any) -> str | None:
    """Returns why the module keeps its class, if it does."""
    original = ours.__bases__[0]
    if type(module) is not original:
        return f"it is a {type(module).__name__}, a subclass of torchvision's"
    for name in vars(module):
        if callable(getattr(original, name, None)):
            return f"its {name} has been replaced"
    # Unlike patched methods, a new class survives pickling and scripting.
    module.__class__ = ours
    if reason := module._customisation():
        module.__class__ = original
    return reason


def accelerate(model: _Model) -> _Model:
    """Puts torch_ops into a torchvision detector, in place, and returns it.

    Detections, losses, gradients and `state_dict` keys stay as they were. A stage that has been
    subclassed or patched is left alone, with a warning. Later changes are honoured too.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"accelerate: model must be a torch.nn.Module; got {type(model).__name__}")
    found: list[tuple[str, Any, type]] = [
        (name, module, ours)
        for name, module in model.named_modules()
        for ours in _REPLACEMENTS
        if isinstance(module, ours.__bases__[0])
    ]
    if all(ours is GeneralizedRCNNTransform for _, _, ours in found):
        raise ValueError(
            f"accelerate: found nothing to replace in {type(model).__name__}. It takes a "
            "torchvision R-CNN, RetinaNet, FCOS or SSD, before any scripting or export."
        )
    for name, module, ours in found:
        if not isinstance(module, ours) and (reason := _swap(module, ours)):
            warnings.warn(
                f"accelerate: left {name or 'the model'} as it is: {reason}", stacklevel=2
            )
    for module in model.modules():
        if type(module) in _WHOLE_MODELS:
            module.__class__ = _WHOLE_MODELS[type(module)]
    return model
