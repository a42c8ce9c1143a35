"""Version 1 of the API. `proto/generate.sh` writes the `_pb2` files."""
