"""A quick check of an installed package that needs nothing but torch: python tests/smoke.py"""

import io
import warnings
from pathlib import Path

import torch

import torch_ops

warnings.simplefilter("ignore")  # TorchScript's deprecation
assert (Path(torch_ops.__file__).parent / "py.typed").exists()

# The saved models call every operator, and hold their inputs and results.
cases = [
    case
    for path in Path(__file__).parent.glob("data/*.pt")
    for case in torch.jit.load(path).children()
]
assert cases
for case in cases:
    result = case.program(*case.inputs)
    torch.testing.assert_close(result if isinstance(result, tuple) else [result], case.expected)

ramp, box = torch.arange(64.0).view(1, 1, 8, 8), torch.tensor([[0.0, 1, 1, 5, 5]])
model, buffer = torch_ops.RoIAlign(1, 1.0, 2), io.BytesIO()
torch.jit.save(torch.jit.script(model), buffer)
buffer.seek(0)
for each in (model, torch.jit.load(buffer), torch.export.export(model, (ramp, box)).module()):
    assert each(ramp, box).item() == 27
print(f"{len(cases)} operators work")
