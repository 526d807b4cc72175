from torch import Tensor

import torch_ops
from tests.operators.sample import MAP, Sample, batch, channels_last_batch


def upsample(input: Tensor):
    return torch_ops.deconv_upsample(input, (2, 3), torch_ops.deconv_padding(3, (1, 4), 1))


SAMPLES = {
    "DeconvUpsample": Sample(
        "deconv_upsample", torch_ops.DeconvUpsample(2, 1, 3), channels_last_batch
    ),
    "deconv_upsample": Sample("deconv_upsample", upsample, batch),
}
INTS = {
    "stride": lambda n: torch_ops.deconv_upsample(MAP, n),
    "padding": lambda n: torch_ops.deconv_upsample(MAP, 1, [0, n, 1, 0]),
    "kernel_size": lambda n: torch_ops.deconv_upsample(MAP, 1, torch_ops.deconv_padding(n, 0, 1)),
}
NUMBERS = {
    "value": lambda x: torch_ops.deconv_upsample(MAP, 2, 0, x),
}
MODULES = {
    "DeconvUpsample": lambda n: torch_ops.DeconvUpsample(n, n, n),
}
