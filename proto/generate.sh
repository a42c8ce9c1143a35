#!/usr/bin/env bash
# Writes the Python code for the API. Needs the `test` and `lint` extras.
set -euo pipefail
cd "$(dirname "$0")"
out=$(mktemp -d)
trap 'rm -r "$out"' EXIT
python -m grpc_tools.protoc --proto_path=facesieve/proto=. \
    --python_out="$out" --grpc_python_out="$out" --mypy_out=quiet:"$out" --mypy_grpc_out=quiet:"$out" \
    facesieve/proto/v1/facesieve.proto
cp "$out"/facesieve/proto/v1/* v1/
