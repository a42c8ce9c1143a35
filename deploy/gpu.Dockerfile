# From the repository's root:  docker build -f deploy/gpu.Dockerfile -t facesieve-gpu .
# The toolkit stays in the image: nvcc compiles the kernels for whichever GPU it finds.
FROM nvidia/cuda:13.0.1-devel-ubuntu24.04
COPY --from=python:3.14-slim-bookworm /usr/local /usr/local
RUN apt-get update && apt-get install -y --no-install-recommends libffi8 libsqlite3-0 libssl3t64 \
    && rm -r /var/lib/apt/lists && ldconfig
COPY . /source
RUN python3 -m venv /opt/facesieve \
    && LIBRARY_PATH=/usr/local/cuda/lib64/stubs /opt/facesieve/bin/pip install --no-cache-dir \
        --extra-index-url https://pypi.nvidia.com "/source[gpu,s3]"
# Downloads the reviewer's base, so that the image needs no network for its models.
RUN FACESIEVE_CACHE_DIR=/tmp/cache /opt/facesieve/bin/facesieve analyze --device cpu --model icaps-dino \
        /source/pipeline/portrait.jpg \
    && install -D -m 644 /tmp/cache/bases/*/model.safetensors /opt/facesieve/base/model.safetensors \
    && rm -r /tmp/cache

# Mount a volume at FACESIEVE_CACHE_DIR, or each start builds the engines again. `video` brings in NVDEC's library.
ENV PATH=/opt/facesieve/bin:$PATH FACESIEVE_BASE_DIR=/opt/facesieve/base FACESIEVE_CACHE_DIR=/tmp/facesieve \
    FACESIEVE_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
USER 10001:10001
EXPOSE 50051 9464
ENTRYPOINT ["facesieve"]
CMD ["serve", "--grpc", "0.0.0.0:50051", "--metrics", "0.0.0.0:9464"]
