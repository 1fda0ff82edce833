"""The arguments that every Beam step runs with, and what remote workers cannot do."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator

from tidegate import buckets, files
from tidegate.buckets import s3
from tidegate.config import Config
from tidegate.config.cloud import Beam
from tidegate.config.section import expand
from tidegate.errors import InputError

# The workers have tidegate installed, so nothing of this process needs to travel: not Beam, not
# the main module, and not the `pip freeze` that Beam would run for every job.
_STAGE_NOTHING = (
    "--sdk_location=container",
    "--no_save_main_session",
    "--experiments=disable_logging_submission_environment",
)
_BAD_OPTIONS = "Pipeline has validations errors"


class DataflowJobError(Exception):
    """A job ended without doing its work."""


def beam_args(config: Config, root: str = "") -> list[str]:
    beam = config.beam
    options = {"local": _local, "dataflow": _dataflow, "portable": _portable}[beam.runner](config)
    # Unless there is an image, TFX builds an sdist of itself in every step.
    options["sdk_container_image"] = (beam.runner != "local" and beam.image) or "unused"
    if beam.runner != "local" and buckets.scheme(root) == "s3":
        options["beam_plugins"] = s3.BEAM_PLUGIN
    given = [f"--{name}={value}" for name, value in options.items() if value is not None]
    return [*given, *_STAGE_NOTHING, *(expand(each, "beam.args") for each in beam.args)]


def check(config: Config, root: str) -> None:
    """Refuses what the chosen runner cannot do. The local one can do everything."""
    beam = config.beam
    if beam.runner == "local":
        return
    if not beam.image and not (beam.runner == "portable" and beam.worker_pool):
        other = ", or set beam.worker_pool" if beam.runner == "portable" else ""
        raise InputError(
            f"beam.image is missing, and the workers need tidegate installed. "
            f"Build kubeflow/Dockerfile and name that image{other}."
        )
    sources = [("data.train", source) for source in config.data.sources]
    sources += config.related_sources.items()
    for key, path in (*sources, ("data.eval", config.data.eval), ("--root", root)):
        if path and not _reaches(beam, path):
            advice = "Use a gs:// path or an s3:// one"
            if beam.runner == "portable":
                advice += ", or list a folder that they all mount in beam.shared_folders"
            raise InputError(
                f"{key}: {path} is a local path, which the {beam.runner} runner's workers "
                f"cannot reach. {advice}."
            )


@contextlib.contextmanager
def jobs_of(step: str) -> Iterator[None]:
    """Labels the Beam jobs that a step starts, and explains their failures."""
    from tfx.utils import telemetry_utils

    with telemetry_utils.scoped_labels({"step": step}), explained():
        yield


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Says why a job never started, or which one failed: Beam's own error leaves out its id."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ValueError) and str(error).startswith(_BAD_OPTIONS):
            problems = " ".join(str(error).splitlines()[1:])
            raise InputError(f"beam: {problems}\nCorrect that section or its args.") from error
        # By name, since importing that runner would slow down every local run.
        if type(error).__name__ != "DataflowRuntimeException":
            raise
        job = vars(error)["result"]
        message = str(error).partition("Error:\n")[2].strip()
        # A worker's message is a traceback, of which the last line says the most.
        last = "Dataflow gave no reason." if message in ("", "None") else message.splitlines()[-1]
        raise DataflowJobError(f"Job {job.job_id()} ended as {job.state}: {last}") from error


def is_inside(path: str, folders: Iterable[str]) -> bool:
    inside = os.path.normpath(path) + "/"
    return any(inside.startswith(os.path.join(os.path.normpath(f), "")) for f in folders)


def _local(config: Config) -> dict[str, object]:
    # Beam's default runner downloads a binary.
    return {"runner": "FnApiRunner"}


def _dataflow(config: Config) -> dict[str, object]:
    beam = config.beam
    return {
        "runner": "DataflowRunner",
        "project": beam.project,
        "region": beam.region,
        "temp_location": beam.temp_location,
        "machine_type": beam.machine_type,
        "num_workers": beam.workers,
        "max_num_workers": beam.max_workers,
        "labels": "tidegate=" + re.sub(r"[^a-z0-9_-]", "-", config.name.lower())[:63],
    }


def _portable(config: Config) -> dict[str, object]:
    beam = config.beam
    return {
        "runner": "PortableRunner",
        "job_endpoint": beam.job_server,
        "environment_type": "EXTERNAL" if beam.worker_pool else "DOCKER",
        "environment_config": beam.worker_pool or beam.image,
    }


def _reaches(beam: Beam, path: str) -> bool:
    return files.is_remote(path) or (
        beam.runner == "portable" and is_inside(path, beam.shared_folders)
    )
