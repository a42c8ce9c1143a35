"""Pixel operations. Each is one function over NumPy arrays."""
