"""Shows that two processors give the same bits: python -m tests.across_processors FILE

The first run saves inputs and results there, and a later one compares its own results with those.
"""

import sys
from pathlib import Path

import torch

from tests.helpers import assert_equal
from tests.operators import SAMPLES


def results(inputs):
    return {name: SAMPLES[name].call(*each) for name, each in inputs.items()}


if __name__ == "__main__":
    path = Path(sys.argv[1])
    if path.exists():
        inputs, expected = torch.load(path)
        assert_equal(results(inputs), expected)
        print(f"{len(inputs)} calls give the same results")
    else:
        inputs = {name: sample.inputs(40) for name, sample in SAMPLES.items()}
        torch.save((inputs, results(inputs)), path)
