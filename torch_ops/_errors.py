"""Gives the errors of the C++ checks the same Python types on every version of torch."""

import torch

# How the messages of std::runtime_error start. See csrc/core/check.h.
_RUNTIME_FAULTS = ("CUDA", "cannot", "out of memory")


def raise_with_true_type(op: str, error: RuntimeError) -> None:
    """Returns if RuntimeError is its true type."""
    if type(error) is not RuntimeError:
        return
    message = str(error)
    source, _, fault = message.partition(": ")
    if message == "std::bad_alloc":
        raise MemoryError(f"{op}: out of memory on cpu: cannot allocate scratch space") from None
    if "Not yet supported ScalarType" in message:  # from the stable ABI, ahead of our check
        raise ValueError(f"{op}: dtype must be a common floating type, or uint8") from None
    if fault.startswith("CUDA out of memory."):
        raise torch.OutOfMemoryError(message) from None
    if source == op and not fault.startswith(_RUNTIME_FAULTS):
        raise ValueError(message) from None
