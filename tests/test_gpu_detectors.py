"""Accelerated detectors on a GPU."""

import pytest
import torch

from tests import detectors

pytestmark = [
    pytest.mark.parametrize("backend", ["gpu"], indirect=True),
    pytest.mark.parametrize("kind", detectors.KINDS),
]


@pytest.fixture
def models(kind, monkeypatch):
    # TF32 would magnify the last bits in which pooled features differ.
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return [model.cuda() for model in detectors.with_accelerated(kind)]


@torch.no_grad()
def test_detections_are_the_originals(backend, models):
    (original, accelerated), images = models, backend.to_device(detectors.images(3))
    assert detectors.operators_run(lambda: accelerated(images))
    detectors.assert_same_detections(accelerated(images), original(images))


def test_a_training_step_is_the_originals(backend, models):
    batch = backend.to_device((detectors.images(), detectors.targets()))
    outcomes = []
    for model in models:
        torch.manual_seed(1)
        losses = model.train()(*batch)
        outcomes.append((losses, torch.autograd.grad(sum(losses.values()), [*model.parameters()])))
    (expected_losses, expected), (losses, gradients) = outcomes
    torch.testing.assert_close(losses, expected_losses, rtol=1e-4, atol=1e-5)
    flat = [torch.cat([each.flatten() for each in both]) for both in (gradients, expected)]
    detectors.assert_same_gradients(flat[:1], flat[1:])


@torch.no_grad()
def test_autocast_finds_the_originals_best_score(backend, models):
    images = backend.to_device(detectors.images(3))
    with torch.autocast("cuda"):
        expected, actual = (
            [each["scores"][0].float() for each in model(images)] for model in models
        )
    torch.testing.assert_close(actual, expected, rtol=0, atol=2e-2)
