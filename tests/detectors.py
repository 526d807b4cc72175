"""Small R-CNNs with seeded weights."""

import torch
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.keypoint_rcnn import KeypointRCNNHeads, KeypointRCNNPredictor
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor

from benchmarks.detector import calibrated

CLASSES = 4


def images(seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [torch.rand(3, *size, generator=generator) for size in ((100, 150), (128, 96))]


def targets():
    boxes = torch.tensor([[10.0, 12, 60, 70], [40, 30, 90, 95]])
    masks = torch.zeros(2, 100, 150, dtype=torch.uint8)
    masks[:, 20:60, 30:70] = 1
    keypoints = torch.tensor([[[45.0, 40, 1], [50, 60, 1]]] * 2)
    full = {"boxes": boxes, "labels": torch.tensor([1, 3]), "masks": masks, "keypoints": keypoints}
    empty = {name: value[:0] for name, value in full.items()}
    return [full, empty | {"masks": masks.new_zeros(0, 128, 96)}]


def detector(kind, **options):
    torch.manual_seed(0)
    backbone = resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=nn.BatchNorm2d, trainable_layers=5
    )
    options = {
        "min_size": 128,
        "max_size": 192,
        "rpn_post_nms_top_n_test": 100,
        "box_batch_size_per_image": 32,
        "box_detections_per_img": 12,
        "box_head": TwoMLPHead(256 * 49, 32),
        "box_predictor": FastRCNNPredictor(32, CLASSES),
        **options,
    }
    if kind == "Mask":
        options |= {
            "mask_head": MaskRCNNHeads(256, [8], 1),
            "mask_predictor": MaskRCNNPredictor(8, 8, CLASSES),
        }
    if kind == "Keypoint":
        options |= {
            "keypoint_head": KeypointRCNNHeads(256, [8]),
            "keypoint_predictor": KeypointRCNNPredictor(8, 2),
        }
    return calibrated(getattr(detection, f"{kind}RCNN")(backbone, **options), images())
