# One image for the Kubeflow steps and for Beam's workers. From the repository's root:
#
#   docker build -f kubeflow/Dockerfile -t REGISTRY/tidegate:0.2.0 .
#   docker build -f kubeflow/Dockerfile -t REGISTRY/tidegate:0.2.0-gpu --build-arg GPU=true .

ARG BASE=python:3.10-slim-bookworm
# Beam starts its workers through a program of its own, which must be of the installed version.
ARG BEAM=apache/beam_python3.10_sdk:2.74.0

FROM $BEAM AS beam

FROM $BASE AS builder
# CUDA comes as wheels and the driver from the node, so one base serves both variants.
ARG GPU=false
# pyfarmhash has no wheel.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && pip install --no-cache-dir uv \
    && python -m venv /opt/tidegate
ENV VIRTUAL_ENV=/opt/tidegate UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /source
# The lock also lists the tools for development, so it only pins what tidegate asks for.
COPY pyproject.toml requirements.lock ./
RUN uv pip install --requirements pyproject.toml --constraints requirements.lock \
    --extra s3 $([ "$GPU" = true ] && echo --extra gpu)
COPY . .
RUN uv pip install --no-deps .

FROM $BASE
# LightGBM's wheel needs the system's OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=builder /opt/tidegate /opt/tidegate
COPY --from=beam /opt/apache/beam /opt/apache/beam
ENV PATH=/opt/tidegate/bin:$PATH \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    OMP_WAIT_POLICY=passive \
    OPENBLAS_THREAD_TIMEOUT=4 \
    PYTHONUNBUFFERED=1 \
    RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
# Kubeflow gives each step a command, and so passes this by.
ENTRYPOINT ["/opt/apache/beam/boot"]
