"""Decides, on every call, whether one of our stages may stand in for torchvision's.

Each method of a stage first hands the call to torchvision's if that could differ. TorchScript
leaves that test out only where it is an `if` of its own.
"""

import math
from numbers import Integral, Real
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torchvision.models.detection import _utils

from torch_ops import _torch
from torch_ops._native import WHY_NO_CUDA

_DEVICES = ("cpu",) if WHY_NO_CUDA else ("cpu", "cuda")
# The built-in types come first, since they are quicker to test for.
_INTEGERS: tuple[type[Any], ...] = (int, Integral)
_NUMBERS: tuple[type[Any], ...] = (int, float, Real)


def needs_torchvision(tensor: Tensor) -> bool:
    """Whether only torchvision's operators will do, whatever the stage's settings.

    A trace may go on to ONNX or another converter, which knows those and not ours.
    """
    return (
        tensor.device.type not in _DEVICES
        or torch.jit.is_tracing()
        or _torch.in_func_transform()
        or _torch.in_forward_mode()
    )


def _is_genuine(function: Any, name: str) -> bool:
    if not isinstance(function, FunctionType):
        return False
    # functools.wraps copies a function's name and module, but not its globals.
    home = function.__globals__.get("__name__", "")
    if home.startswith(("torchvision.", "torch_ops.")):
        return function.__code__.co_name == name
    # These wrap torchvision's functions without changing what they compute.
    is_wrapper = home.startswith(("torch.jit.", "torch.fx."))
    return is_wrapper and _is_genuine(getattr(function, "__wrapped__", None), name)


def replaced(owner: Any, *names: str) -> str | None:
    """Names the first of these functions of a module, class or object that has been patched.

    Comparing with a copy would miss a patch that is older than our import.
    """
    for name in names:
        found = getattr(owner, name, None)
        if isinstance(found, MethodType) and found.__self__ is owner:
            found = found.__func__
        if not _is_genuine(found, name):
            return f"{name} has been replaced"
    return None


def renamed(method: Any, name: str) -> Any:
    """A copy of torchvision's method for a subclass to hold, since TorchScript has no super()."""
    if not _is_genuine(method, "forward"):  # patched before our import, so never called
        return method
    copy = FunctionType(method.__code__, method.__globals__, name, method.__defaults__)
    copy.__annotations__ = method.__annotations__
    return copy


def unusual_number(name: str, value: Any, least: float, most: float) -> str | None:
    is_usual = isinstance(value, _NUMBERS) and least <= value <= most
    return None if is_usual else f"its {name} is {value}"


def unusual_count(name: str, value: Any, least: int) -> str | None:
    is_usual = isinstance(value, _INTEGERS) and least <= value < 2**63
    return None if is_usual else f"its {name} is {value}"


def custom_matching(module: Any, box_ops: Any, kind: Any = _utils.Matcher) -> str | None:
    """Why `match_boxes` may differ from the module's matcher on `box_ops.box_iou`."""
    matcher = module.proposal_matcher
    if type(matcher) is not kind:
        return "its proposal_matcher has been replaced"
    if (matcher.BELOW_LOW_THRESHOLD, matcher.BETWEEN_THRESHOLDS) != (-1, -2):
        return "its proposal_matcher has other codes than the default"
    return (
        replaced(matcher, "__call__", "set_low_quality_matches_")
        or replaced(_utils.Matcher, "__call__")
        or replaced(box_ops, "box_iou", "box_area", "_box_inter_union")
        or unusual_number("high_threshold", matcher.high_threshold, 0, 1)
        or unusual_number("low_threshold", matcher.low_threshold, 0, matcher.high_threshold)
    )


def custom_filtering(module: Any, box_ops: Any) -> str | None:
    """Why our clipping, thresholds and NMS may differ from those of `box_ops`."""
    # torch.compile cannot inspect these two, for their decorator.
    inner = (
        [] if is_dynamo_compiling() else ["_batched_nms_vanilla", "_batched_nms_coordinate_trick"]
    )
    return (
        replaced(box_ops, "clip_boxes_to_image", "remove_small_boxes", "batched_nms", "nms", *inner)
        or replaced(_utils, "_topk_min")
        or unusual_number("nms_thresh", module.nms_thresh, 0, 1)
        or unusual_number("score_thresh", module.score_thresh, -torch.inf, torch.inf)
    )


def custom_decoding(module: Any) -> str | None:
    coder = module.box_coder
    if reason := replaced(coder, "decode", "decode_single"):
        return f"its box_coder's {reason}"
    if type(coder) is not _utils.BoxCoder or coder.bbox_xform_clip != math.log(1000 / 16):
        return "its box_coder differs"
    for weight in coder.weights:
        if reason := unusual_number("box_coder's weight", weight, 1e-30, 1e30):
            return reason
    return None


class Stage:
    """Follows torchvision's class among the bases of each of ours.

    Pickles hold only torchvision's attributes, so a stage has none of its own.
    """

    def _customisation(self) -> str | None:
        """What the user has changed that our methods would bypass, if anything."""
        return None

    def _forward_customisation(self) -> str | None:
        """What only a shortcut within our `forward` would bypass. The rest may still run."""
        return None

    def __prepare_scriptable__(self) -> Any:
        # TorchScript can neither see a patch nor call super().
        if reason := self._customisation() or self._forward_customisation():
            if Stage not in type(self).__bases__:
                raise NotImplementedError(f"{type(self).__name__} cannot be scripted: {reason}")
            self.__class__ = type(self).__bases__[0]
        return self
