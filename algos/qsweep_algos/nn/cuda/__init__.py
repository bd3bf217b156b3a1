"""Triton kernels for a population on a GPU, each beside a twin in torch that it is held to."""
