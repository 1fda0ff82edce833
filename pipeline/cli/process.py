"""Moved to pipeline/operations/."""

from tidegate.pipeline.operations.process import (  # noqa: F401
    end_gently,
    heavy_imports,
    isolate,
    set_environment,
    share_gpus,
)
