"""Plain, slow definitions of the operators. They share no code with the kernels."""
