"""ONNX's Loop, for work whose size differs from box to box."""

from collections.abc import Callable, Sequence
from itertools import count

from onnxscript import ir
from onnxscript import opset18 as op

from torch_ops.onnx._graph import INT64, Value, ints, scalar, size_of

# A name in a loop's body must not repeat one of the whole model.
_NUMBERS = count()


def _value(dtype: ir.DataType | None = None, shape: ir.Shape | None = None) -> Value:
    kind = None if dtype is None else ir.TensorType(dtype)
    return ir.Value(name=f"torch_ops_loop_{next(_NUMBERS)}", type=kind, shape=shape)


def _body_graph(index: Value, result: Value, dtype: ir.DataType) -> ir.Graph:
    """Copies the nodes between `index` and `result`. What else they use stays outside the loop."""
    inputs = [_value(INT64, ir.Shape([])), _value(ir.DataType.BOOL, ir.Shape([]))]
    nodes = [ir.Node("", "Identity", [inputs[1]], outputs=[_value(ir.DataType.BOOL)])]
    inside = {index: inputs[0]}

    def copied(value: Value) -> Value:
        if value is None or value in inside:
            return inside.get(value)
        node = value.producer()
        # Nodes join the graph only once the translation that made them has returned.
        if node is None or node.graph is not None:
            return value
        operands = [copied(each) for each in node.inputs]
        outputs = node.outputs
        if any(new is not old for new, old in zip(operands, node.inputs, strict=True)):
            outputs = [_value() for _ in outputs]
            attributes = list(node.attributes.values())
            nodes.append(ir.Node(node.domain, node.op_type, operands, attributes, outputs=outputs))
        inside.update(zip(node.outputs, outputs, strict=True))
        return inside[value]

    output = copied(result)
    output.dtype = dtype
    return ir.Graph(inputs, [nodes[0].outputs[0], output], nodes=nodes, name=output.name)


def at_least_one(table: Value) -> Value:
    """Gives a row of zeros to a table that has none."""
    missing = op.Sub(ints(1), op.Min(size_of(table, 0), ints(1)))
    return op.Pad(table, ints(0, missing), None, ints(0))


def map_rows(body: Callable[..., Value], tables: Sequence[Value], dtype: ir.DataType) -> Value:
    """Stacks `body(*rows)`, of type `dtype`, over the first axis of the tables.

    A loop that never runs has no shape for its result, so `body` may get rows of zeros.
    """
    rows, index = size_of(tables[0], 0), op.Identity(scalar(0))
    result = body(*(op.Gather(at_least_one(table), index) for table in tables))
    graph = _body_graph(index, result, dtype)
    goes_on = op.Constant(value=ir.tensor(True))
    stacked = op.Loop(scalar(op.Max(rows, ints(1))), goes_on, index, body=graph)
    stacked.producer().resize_inputs(2)  # the exporter insists on a value to carry; none is needed
    return op.Slice(stacked, ints(0), rows, ints(0))
