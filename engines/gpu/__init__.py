"""The runtimes of an NVIDIA GPU: TensorRT, or else PyTorch."""
