# One image for the Kubeflow steps and for Beam's workers. From the repository's root:
#
#   docker build -f kubeflow/Dockerfile -t REGISTRY/tidegate:0.1.0 .
#   docker build -f kubeflow/Dockerfile -t REGISTRY/tidegate:0.1.0-gpu --build-arg GPU=true .

FROM python:3.10-slim-bookworm

# CUDA comes as wheels and the driver from the node, so one base serves both variants.
ARG GPU=false
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PYTHONUNBUFFERED=1 \
    UV_COMPILE_BYTECODE=1 \
    UV_NO_CACHE=1 \
    UV_SYSTEM_PYTHON=1

# pyfarmhash has no wheel, and LightGBM's needs the system's OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ libgomp1 \
    && rm -rf /var/lib/apt/lists/*

# The dependencies have a layer of their own, which a change to tidegate does not rebuild.
COPY requirements.lock /tmp/
RUN pip install --no-cache-dir uv \
    && uv pip install -r /tmp/requirements.lock \
        $([ "$GPU" = true ] && echo 'tensorflow[and-cuda]')

COPY . /tmp/tidegate
RUN uv pip install --no-deps /tmp/tidegate

# Beam starts its workers through this program, which must be of the installed version.
# Kubeflow gives each step a command, and so passes it by.
COPY --from=apache/beam_python3.10_sdk:2.74.0 /opt/apache/beam /opt/apache/beam
ENTRYPOINT ["/opt/apache/beam/boot"]
