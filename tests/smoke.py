"""A quick check of an installed package that needs nothing but torch: python tests/smoke.py"""

import io
import warnings
from pathlib import Path

import torch

import torch_ops

warnings.simplefilter("ignore")  # TorchScript's deprecation
assert (Path(torch_ops.__file__).parent / "py.typed").exists()

# The saved program calls every operator, and holds their inputs and results.
results, expected = torch.export.load(
    Path(__file__).parent / f"data/{torch_ops.__version__}/operators.pt2"
).module()()
torch.testing.assert_close(results, expected)

ramp, box = torch.arange(64.0).view(1, 1, 8, 8), torch.tensor([[0.0, 1, 1, 5, 5]])
model = torch_ops.RoIAlign(1, 1.0, 2)
programs = [model, torch.export.export(model, (ramp, box)).module()]
if hasattr(torch.jit, "script"):
    buffer = io.BytesIO()
    torch.jit.save(torch.jit.script(model), buffer)
    buffer.seek(0)
    programs.append(torch.jit.load(buffer))
for each in programs:
    assert each(ramp, box).item() == 27
print(f"{len(results)} results are right")
