"""Under `patch`, the original operators run our kernels and otherwise stay the same."""

import gc
import io
import itertools
import multiprocessing
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest
import torch
import torchvision
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.library import Library, get_kernel
from torch.utils.data import DataLoader
from torch.utils.flop_counter import FlopCounterMode
from torchvision import ops, tv_tensors

import torch_ops
from tests.helpers import (
    INF,
    LAYOUTS,
    NAN,
    SCRIPT,
    TRACE,
    assert_equal,
    assert_same_bits,
    needs_torchscript,
    random_bits,
    random_boxes,
    random_rois,
    reloaded,
    torchvision_has_rotated_iou,
)
from tests.reference.shapes import rotated
from torch_ops._stand_ins import STAND_INS

IN_MODEL = {"roi_align", "nms", "pixel_shuffle", "pixel_unshuffle"}
OURS = {*IN_MODEL, "ps_roi_align", "ps_roi_pool", "box_iou"}
SHAPE = 2, 36, 24, 28
assert_close = partial(torch.testing.assert_close, rtol=1e-5, atol=1e-5, equal_nan=True)
pytestmark = pytest.mark.filterwarnings(
    "ignore:(?s).*Overriding a previously registered kernel", "ignore::FutureWarning"
)


@contextmanager
def watching(device="CPU"):
    """Collects the names of our operators that return a result."""
    ran = set()

    def watched(name, inner, keys, *arguments):
        result = inner.call_boxed(keys, *arguments)
        ran.add(name)
        return result

    library = Library("torch_ops", "IMPL", device)
    try:
        for name in OURS:
            kernel = partial(watched, name, get_kernel(f"torch_ops::{name}", device))
            library.impl(
                name, torch.compiler.disable(kernel), with_keyset=True, allow_override=True
            )
        yield ran
    finally:
        library._destroy()


def patched(call, device="CPU"):
    """The result under a patch, and which of our operators ran."""
    with watching(device) as ran, torch_ops.patch():
        return call(), ran


def assert_unchanged(call, runs, device="CPU", compare=assert_close):
    expected = call()
    actual, ran = patched(call, device)
    compare(actual, expected, check_stride=True)
    assert ran == set(runs)


def registrations():
    return [torch._C._dispatch_dump(each.operator) for each in STAND_INS]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.PixelShuffle(2), nn.Conv2d(9, 4, 1), nn.PixelUnshuffle(2))

    def forward(self, features: Tensor, rois: Tensor, scores: Tensor):
        pooled = ops.roi_align(self.layers(features), rois, [5, 5], 1.0, 2)
        return pooled, ops.nms(rois[:, 1:], scores, 0.5)


def model_inputs(count=40):
    return torch.randn(SHAPE), random_rois(count, SHAPE), torch.rand(count)


def is_patched():
    with watching() as ran:
        Model()(*model_inputs())
    assert ran in (set(), IN_MODEL)
    return bool(ran)


def test_it_is_undone_completely_and_changes_no_attribute():
    def state():
        owners = torch, nn.functional, nn.PixelShuffle, torchvision, ops, ops.boxes
        return [dict(vars(each)) for each in owners]

    assert not is_patched()
    before, attributes = registrations(), state()
    gc.disable()
    try:
        with torch_ops.patch():
            assert is_patched()
            assert state() == attributes
        assert registrations() == before
    finally:
        gc.enable()
    assert not is_patched()


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_it_holds_until_the_last_handle_is_removed(order):
    before, handles = registrations(), [torch_ops.patch() for _ in range(3)]
    for index in order:
        assert is_patched()
        handles[index].remove()
        handles[index].remove()
    assert registrations() == before


def test_blocks_nest_and_end_on_an_error():
    with torch_ops.patch() as outer:
        with pytest.raises(KeyError), torch_ops.patch():
            raise KeyError
        assert is_patched()
        outer.remove()
        assert not is_patched()


@pytest.mark.parametrize("has_torchvision", [True, False])
def test_one_line_in_a_fresh_program_is_silent(has_torchvision):
    code = f"""
import gc, sys, warnings, torch, torch_ops
if not {has_torchvision}:
    sys.modules["torchvision"] = None
with warnings.catch_warnings(record=True) as caught:
    torch_ops.patch()
assert not caught, caught[0]
gc.collect()
for name in ["aten::pixel_shuffle", "torchvision::nms"][: 1 + {has_torchvision}]:
    assert "_patch.py" in torch._C._dispatch_dump(name)
torch.pixel_shuffle(torch.ones(4, 99, 99), 2)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.filterwarnings("ignore:Converting a tensor to a Python boolean")
@pytest.mark.parametrize("route", ["eager", SCRIPT, TRACE, "export"])
@pytest.mark.parametrize("made_under_it", [False, True])
def test_saved_programs_gain_and_name_only_the_originals(route, made_under_it):
    model, example, inputs = Model().eval(), model_inputs(), model_inputs(70)

    def make():
        if route == "export":
            count = {0: torch.export.Dim.DYNAMIC}
            program = torch.export.export(model, example, dynamic_shapes=(None, count, count))
            assert "torch_ops" not in program.graph_module.code
        elif route != "eager":
            is_script = route == "script"
            program = torch.jit.script(model) if is_script else torch.jit.trace(model, example)
            assert "torch_ops::" not in str(program.inlined_graph)
        return model if route == "eager" else reloaded(program)

    program = patched(make)[0] if made_under_it else make()
    assert_unchanged(partial(program, *inputs), IN_MODEL)
    assert_close(program(*inputs), model(*inputs))


@pytest.mark.parametrize("fullgraph", [False, True])
def test_compiled_programs_see_only_the_originals(fullgraph):
    def backend(graph, inputs):
        graphs.append(graph.code)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    model, inputs, counts = Model(), model_inputs(), []
    for run in (lambda call: (call(), IN_MODEL), patched):
        torch.compiler.reset()
        graphs = []
        program = torch.compile(model, backend=backend, fullgraph=fullgraph)
        result, ran = run(partial(program, *inputs))
        assert_close(result, model(*inputs))
        assert {"roi_align", "nms"} <= ran
        counts.append(len(graphs))
    assert counts[0] == counts[1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [True, pytest.param(False, marks=needs_torchscript)])
def test_onnx_export_gives_the_same_model(dynamo):
    onnx = pytest.importorskip("onnx")
    model, inputs = Model().eval(), model_inputs()

    def nodes():
        if dynamo:
            graph = torch.onnx.export(model, inputs, verbose=False).model_proto.graph
        else:
            torch.onnx.export(model, inputs, file := io.BytesIO(), dynamo=False)
            graph = onnx.load_from_string(file.getvalue()).graph
        return [(node.op_type, list(node.input), list(node.attribute)) for node in graph.node]

    expected = nodes()
    assert "RoiAlign" in [each[0] for each in expected]
    assert patched(nodes)[0] == expected


def test_training_gets_the_originals_gradients():
    model, inputs = Model().double(), [each.double() for each in model_inputs()]
    leaves = [inputs[0].requires_grad_(), *model.parameters()]
    inputs[2].requires_grad_()

    def gradients():
        return torch.autograd.grad(model(*inputs)[0].square().mean(), leaves)

    assert_unchanged(gradients, IN_MODEL, compare=torch.testing.assert_close)


def test_transforms_work():
    x, shuffle = torch.randn(SHAPE), nn.PixelShuffle(2)

    def tangent():
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(shuffle(forward_ad.make_dual(x, 2 * x))).tangent

    assert_unchanged(tangent, ["pixel_shuffle"])
    assert_unchanged(partial(torch.vmap(shuffle), x), ["pixel_shuffle"])
    gradient = torch.func.grad(lambda x: shuffle(x).square().sum())
    assert_unchanged(partial(gradient, x), ["pixel_shuffle", "pixel_unshuffle"])


@pytest.mark.parametrize(
    "mode",
    [
        torch.inference_mode,
        partial(torch.autocast, "cpu"),
        partial(torch.device, "meta"),
        partial(FlopCounterMode, display=False),
    ],
    ids=["inference", "autocast", "function mode", "dispatch mode"],
)
def test_modes_work(mode):
    model, inputs = Model(), model_inputs()

    def call():
        with mode():
            return model(*inputs)

    # Autocast rounds the pooled values to bfloat16.
    assert_unchanged(call, IN_MODEL, compare=torch.testing.assert_close)


def test_threads_may_call_while_others_patch_and_remove():
    before, model, inputs = registrations(), Model(), model_inputs()
    expected, done = model(*inputs), threading.Event()

    def call():
        while not done.is_set():
            assert_close(model(*inputs), expected)

    def toggle():
        for _ in range(100):
            with torch_ops.patch():
                assert "_patch.py" in registrations()[0]

    with ThreadPoolExecutor(4) as pool:
        callers, togglers = ([pool.submit(each) for _ in range(2)] for each in (call, toggle))
        errors = [each.exception() for each in togglers]
        done.set()
        assert [*errors, *(each.exception() for each in callers)] == [None] * 4
        assert registrations() == before
        with torch_ops.patch():
            assert pool.submit(is_patched).result()


def in_worker(batch):
    return is_patched()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_data_loader_workers_inherit_it(method):
    loader = DataLoader([0], num_workers=1, collate_fn=in_worker, multiprocessing_context=method)
    settings = dict(multiprocessing.current_process()._config)
    with torch_ops.patch():
        assert is_patched()  # so the threads of the parent have started
        assert list(loader) == [True]
    assert multiprocessing.current_process()._config == settings


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_roi_align_equals_the_original(dtype, layout):
    features = LAYOUTS[layout](torch.randn(SHAPE, dtype=dtype))
    rois = LAYOUTS[layout](random_rois(50, SHAPE, margin=4).to(dtype))
    rois[::5, 0] += 0.5
    rois[1::5, 1:] = rois[1::5, 1:].roll(2, 1)
    for options in itertools.product([(3, 5)], [1, 0.7], [-1, 0, 2], [False, True]):
        assert_unchanged(partial(ops.roi_align, features, rois, *options), ["roi_align"])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("op", "ratio"), [("ps_roi_align", [0]), ("ps_roi_align", [2]), ("ps_roi_pool", [])], ids=str
)
def test_the_sensitive_pair_gives_both_tensors_and_the_gradient(op, ratio, dtype):
    features = torch.randn(2, 120, 9, 11, dtype=dtype, requires_grad=True)
    rois = random_rois(200, features.shape, margin=3).to(dtype)
    rois[::5, 0] += 0.5

    def call():
        pooled, channels = getattr(torch.ops.torchvision, op)(features, rois, 0.9, 2, 3, *ratio)
        return pooled, channels, torch.autograd.grad(pooled.square().mean(), features)

    assert_unchanged(call, [op])
    rois[7, 3] = rois[7, 1]  # with no samples, which the original makes NaN
    assert_unchanged(call, [] if ratio == [0] else [op])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("format", ["cxcywhr", "xywhr", "xyxyxyxy"])
@pytest.mark.skipif(not torchvision_has_rotated_iou(), reason="this torchvision has none")
def test_rotated_iou_equals_the_original_on_ordinary_boxes(dtype, format):
    boxes = rotated(random_rois(50, SHAPE))[:, 1:].to(dtype)
    boxes[:, 2:4] += 1
    boxes = ops.box_convert(boxes, "cxcywhr", format)
    for rows in (0, 20, 50):
        assert_unchanged(partial(ops.box_iou, boxes[:rows], boxes[rows:], format), ["box_iou"])


@pytest.mark.skipif(not torchvision_has_rotated_iou(), reason="this torchvision has none")
def test_rotated_iou_is_right_where_the_original_is_not():
    boxes = torch.tensor([[0.5, 0.5, 0.002, 0.002, 0], [0.501, 0.5, 0.002, 0.002, 0]])
    for copies in (1, 20):
        with torch_ops.patch():
            iou = ops.box_iou(boxes[:1].repeat(copies, 1), boxes[1:], "cxcywhr")
        assert_close(iou, torch.full((copies, 1), 1 / 3), atol=1e-4)


def test_an_index_past_the_batch_raises_where_the_original_would_read_past_the_input():
    features, rois, _ = model_inputs()
    rois[3, 0] = 2
    with pytest.raises(IndexError, match="image index 2"), torch_ops.patch():
        ops.roi_align(features, rois, 7)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nms_equals_the_original_at_ties_and_thresholds(dtype):
    boxes, scores = random_boxes(400, 12, 12).round().to(dtype), torch.randint(9, (400,)).to(dtype)
    boxes[::9], scores[::11], scores[1::11] = boxes[::9].roll(2, 1), INF, -INF
    boxes[1::50, 2], boxes[2::50, 0], boxes[3::50, 3] = NAN, NAN, INF
    for threshold in [-0.0, 1e-50, 1 / 3, *(each / 10 for each in range(11))]:
        assert_unchanged(partial(ops.nms, boxes, scores, threshold), ["nms"])
    groups = torch.randint(5, (400,))
    assert_unchanged(partial(ops.batched_nms, boxes.nan_to_num(0, 0), scores, groups, 0.3), ["nms"])


def test_labelled_boxes_are_read_as_the_original_reads_them():
    boxes = tv_tensors.BoundingBoxes(random_boxes(50, 9, 9), format="XYWH", canvas_size=(20, 20))
    assert_unchanged(partial(ops.nms, boxes, torch.rand(50), 0.3), ["nms"])


@pytest.mark.parametrize("function", [torch.pixel_shuffle, torch.pixel_unshuffle])
def test_shuffles_keep_the_originals_bits_and_strides(function):
    draw, taken = random.Random(0), 0
    for _ in range(150):
        factor = draw.choice([1, 2, 3])
        shape = [draw.choice([1, 2]) for _ in range(draw.choice([0, 1, 1, 1, 2]))]
        shape += draw.choice([[1, 190, 190], [3, 110, 110], [2, 1, 17_000], [2, 17_000, 1]] * 2)
        shape[-3:] = draw.choice([shape[-3:]] * 5 + [[33_000, 1, 1]])
        for axis in [-3, -3] if function is torch.pixel_shuffle else [-2, -1]:
            shape[axis] *= factor
        x = random_bits(shape, draw.choice([torch.uint8, torch.bfloat16]))
        x = LAYOUTS[draw.choice([*LAYOUTS, "channels_last", "channels_last"])](x)
        x = draw.choice([x, x, x, x[:1].expand_as(x), x[0][None]])
        expected = outcome(partial(function, x, factor))
        actual, ran = patched(partial(outcome, partial(function, x, factor)))
        if isinstance(expected, Tensor):
            assert_same_bits(actual, expected)
            assert actual.stride() == expected.stride(), (x.shape, x.stride())
        else:
            assert actual == expected
        taken += len(ran)
    assert taken > 30


def outcome(call):
    try:
        return call()
    except Exception as error:
        return type(error), str(error).partition("\nException raised from")[0], error.__context__


def quantised(tensor):
    if not hasattr(torch, "quantize_per_tensor"):
        pytest.skip("this torch has no quantised tensors")
    return torch.quantize_per_tensor(tensor, 0.2, 0, torch.quint8)


align, suppress = torch.ops.torchvision.roi_align, torch.ops.torchvision.nms
LEFT_ALONE = {
    "half pooling": lambda x, r, s: ops.roi_align(x.half(), r.half(), 7),
    "bfloat16 pooling": lambda x, r, s: ops.roi_align(x.bfloat16(), r.bfloat16(), 7),
    "uint8 pooling": lambda x, r, s: ops.roi_align(x.byte(), r, 7),
    "mixed pooling": lambda x, r, s: ops.roi_align(x, r.double(), 7),
    "quantised pooling": lambda x, r, s: ops.roi_align(quantised(x[:1]), quantised(r * 0), 7),
    "negative scale": lambda x, r, s: ops.roi_align(x, r, 7, -1.0, 2),
    "no bins": lambda x, r, s: ops.roi_align(x, r, 0),
    "negative bins": lambda x, r, s: ops.roi_align(x, r, -7),
    "no boxes": lambda x, r, s: ops.roi_align(x, r[:0], 7),
    "four columns": lambda x, r, s: align(x, r[:, 1:], 1.0, 7, 7, 2, False),
    "three axes": lambda x, r, s: ops.roi_align(x[0], r, 7),
    "tiny pooling": lambda x, r, s: ops.roi_align(x, r[:1], 2, 1.0, 2),
    "roi_pool": lambda x, r, s: torch.ops.torchvision.roi_pool(x, r, 1.0, 7, 7),
    "indivisible bins": lambda x, r, s: ops.ps_roi_align(x, r.repeat(99, 1), 5, 1.0, 2),
    "half bins": lambda x, r, s: ops.ps_roi_pool(x.half(), r.repeat(99, 1).half(), 2),
    "mixed IoU": lambda x, r, s: ops.box_iou(r, r.double(), "cxcywhr"),
    "batched IoU": lambda x, r, s: ops.box_iou(r, r[None], "cxcywhr"),
    "upright as rotated": lambda x, r, s: ops.box_iou(r, r[:, 1:], "cxcywhr"),
    "NaN scores": lambda x, r, s: ops.nms(r[:, 1:], s.where(s > 0.2, NAN), 0.5),
    "half nms": lambda x, r, s: ops.nms(r[:, 1:].half(), s.half(), 0.5),
    "integer nms": lambda x, r, s: ops.nms(r[:, 1:].long(), s.long(), 0.5),
    "mixed nms": lambda x, r, s: ops.nms(r[:, 1:], s.double(), 0.5),
    "quantised nms": lambda x, r, s: ops.nms(quantised(r[:, 1:]), quantised(s), 0.5),
    "threshold below 0": lambda x, r, s: ops.nms(r[:, 1:], s, -0.5),
    "huge threshold": lambda x, r, s: ops.nms(r[:, 1:], s, 1e300),
    "NaN threshold": lambda x, r, s: ops.nms(r[:, 1:], s, NAN),
    "too few scores": lambda x, r, s: ops.nms(r[:, 1:], s[1:], 0.5),
    "five columns": lambda x, r, s: ops.nms(r, s, 0.5),
    "nothing to suppress": lambda x, r, s: ops.nms(r[:0, 1:], s[:0], 0.5),
    "an empty list": lambda x, r, s: suppress(s[:0], s[:0], 0.5),
    "indivisible channels": lambda x, r, s: torch.pixel_shuffle(x, 5),
    "indivisible sides": lambda x, r, s: torch.pixel_unshuffle(x, 5),
    "factor 0": lambda x, r, s: torch.pixel_shuffle(x, 0),
    "one axis": lambda x, r, s: torch.pixel_shuffle(x.flatten(), 2),
    "float8": lambda x, r, s: torch.pixel_shuffle(x.to(torch.float8_e5m2), 2).float(),
    "quantised shuffle": lambda x, r, s: torch.pixel_shuffle(quantised(x), 2),
    "tiny shuffle": lambda x, r, s: torch.pixel_shuffle(x[..., :2, :2], 2),
}


@pytest.mark.filterwarnings("ignore:.*quantiz")
@pytest.mark.parametrize("name", LEFT_ALONE)
def test_other_calls_get_the_originals_result_or_error(name):
    call = partial(outcome, partial(LEFT_ALONE[name], *model_inputs()))
    expected, (actual, ran) = call(), patched(call)
    assert not ran
    if isinstance(expected, tuple) and isinstance(expected[0], type):
        assert actual == expected
    else:
        assert_equal(actual, expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_on_a_gpu_large_calls_are_taken_and_small_ones_left():
    check = partial(assert_unchanged, device="CUDA")
    x = torch.randn(2, 256, 112, 112, device="cuda")
    # Multiples of 8 keep the coordinates exact, whether or not the original fuses them.
    rois = (random_rois(300, (2, 256, 14, 14)).round() * torch.tensor([1, 8, 8, 8, 8])).cuda()
    scores = torch.rand(300, device="cuda")
    check(partial(ops.roi_align, x, rois, 8, 1.0, 2), ["roi_align"])
    check(partial(ops.roi_align, x, rois[:4], 8, 1.0, 2), [])
    check(partial(ops.nms, rois[:, 1:], scores, 0.3), ["nms"])
    check(partial(ops.nms, rois[:9, 1:], scores[:9], 0.3), [])
    for function in (torch.pixel_shuffle, torch.pixel_unshuffle):
        check(partial(function, x, 2), [function.__name__])
        check(partial(function, x[:, :4], 2), [])
        check(partial(function, LAYOUTS["channels_last"](x), 2), [])
