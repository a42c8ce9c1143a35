"""Pixel operations. Each is one function, with a CUDA kernel for device arrays and a twin for NumPy arrays."""
