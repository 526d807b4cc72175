"""Prints what this installation runs on: `python -m torch_ops`."""

import torch

import torch_ops
from torch_ops._native import WHY_NO_CUDA

print(f"torch_ops {torch_ops.__version__} on torch {torch.__version__}")
print(f"instruction set: {torch.ops.torch_ops._limit_isa('')}")
print(f"threads: {torch.get_num_threads()}")
print(f"CUDA kernels: {f'none, since {WHY_NO_CUDA}' if WHY_NO_CUDA else 'built'}")
print(f"library: {torch_ops.library_path()}")
