"""The losses whose targets torchvision builds at a higher cost than they need."""

import torch
from torch import Tensor
from torch.nn import functional

from torch_ops.detection._heads import of_own_class
from torch_ops.region_pool import roi_align


def proposal_losses(
    scores: Tensor, deltas: Tensor, wanted: Tensor, positive: list[Tensor], negative: list[Tensor]
) -> tuple[Tensor, Tensor]:
    """`wanted` has the deltas of the anchors that `positive` marks."""
    objects, others = torch.where(torch.cat(positive))[0], torch.where(torch.cat(negative))[0]
    logits = scores.flatten()[torch.cat([objects, others])]
    is_object = torch.arange(logits.shape[0], device=logits.device) < objects.shape[0]
    distance = functional.smooth_l1_loss(deltas[objects], wanted, reduction="sum", beta=1 / 9)
    return (
        functional.binary_cross_entropy_with_logits(logits, is_object.float()),
        distance / logits.shape[0],
    )


def have_plain_types(targets: list[dict[str, Tensor]]) -> bool:
    """False leaves the step, and any complaint, to torchvision."""
    return all(
        [
            each["boxes"].dtype in (torch.float32, torch.float64, torch.float16)
            and each["labels"].dtype == torch.int64
            and "masks" in each
            and each["masks"].dim() == 3
            and not each["masks"].requires_grad
            for each in targets
        ]
    )


def mask_loss(
    logits: Tensor, boxes: list[Tensor], targets: list[dict[str, Tensor]], matches: list[Tensor]
) -> Tensor:
    labels, wanted, side = [], [], logits.shape[-1]
    for index, target in enumerate(targets):
        masks, own, matched = target["masks"], boxes[index].detach(), matches[index]
        if own.dtype == torch.float64 or masks.dtype not in (torch.uint8, torch.bool):
            masks = masks.to(own.dtype)
        labels.append(target["labels"][matched])
        pooled = roi_align(masks.unsqueeze(1), own, [side, side], batch_indices=matched)
        wanted.append(pooled[:, 0].to(own.dtype))
    if logits.shape[0] == 0:
        return logits.sum() * 0
    own_logits = of_own_class(logits, torch.cat(labels))
    return functional.binary_cross_entropy_with_logits(own_logits, torch.cat(wanted))
