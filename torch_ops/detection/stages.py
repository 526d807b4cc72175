"""Where models pickled by release 0.1.0 look for these classes."""

from torch_ops.detection.proposal_network import RegionProposalNetwork
from torch_ops.detection.region_heads import RoIHeads
from torch_ops.detection.transform import GeneralizedRCNNTransform

__all__ = ["GeneralizedRCNNTransform", "RegionProposalNetwork", "RoIHeads"]
