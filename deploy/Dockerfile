# From the repository's root:  docker build -f deploy/Dockerfile -t facesieve .
FROM python:3.14-slim AS build
COPY . /source
RUN python -m venv /opt/facesieve && /opt/facesieve/bin/pip install --no-cache-dir "/source[s3]"
# Downloads the reviewer's base, so that the image needs no network for its models.
RUN FACESIEVE_CACHE_DIR=/tmp/cache /opt/facesieve/bin/facesieve analyze --model icaps-dino /source/pipeline/portrait.jpg \
    && install -D -m 644 /tmp/cache/bases/*/model.safetensors /opt/facesieve/base/model.safetensors

FROM python:3.14-slim
COPY --from=build /opt/facesieve /opt/facesieve
ENV PATH=/opt/facesieve/bin:$PATH FACESIEVE_BASE_DIR=/opt/facesieve/base FACESIEVE_CACHE_DIR=/tmp/facesieve
USER 10001:10001
EXPOSE 50051 9464
ENTRYPOINT ["facesieve"]
CMD ["serve", "--grpc", "0.0.0.0:50051", "--metrics", "0.0.0.0:9464"]
