"""The PyTorch networks. Only training imports them: analysis runs their exported graphs."""
