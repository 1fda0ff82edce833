"""What comes before a run's first step, on this machine and on Kubeflow alike."""

import contextlib
from collections.abc import Iterator

from tidegate import files
from tidegate.config.database_urls import is_database
from tidegate.errors import InputError
from tidegate.pipeline import steps
from tidegate.pipeline.job import Job
from tidegate.pipeline.root import Marker, digests, stores, versions
from tidegate.pipeline.root.history import Entry
from tidegate.pipeline.runner import beam_args
from tidegate.sources import databases, related


@contextlib.contextmanager
def prepared(job: Job, wait: bool = False) -> Iterator[Job]:
    """Locks the root for a run, and yields the job with the digest of its data."""
    root = job.root
    check_locations(job)
    job = job.with_kind()
    # A misspelt path must make no root. In one that is there, a wait must not leave the list stale.
    listed = None if files.is_file(root / Marker.FILE) else check_data_paths(job)
    steps.of(job.config)  # Validates the user's own steps.
    with root.for_writing("run", wait):
        yield with_data(job, listed or check_data_paths(job))


def check_locations(job: Job) -> None:
    job.root.check_path()
    stores.of(job.root.path, job.config.metadata)
    beam_args.check(job.config, job.root.path)


def with_data(job: Job, listed: dict[str, list[str]] | None = None) -> Job:
    """Call it with the root locked, before the fingerprint would find stale data "unchanged"."""
    check_served_model(job)
    related.fetched(job.config, job.queries)
    job = job.with_digests(listed)
    if job.config.data.max_age:
        from tidegate.dataset import ingestion

        # The age is that of the newest row if the data is split by date.
        dated = job.resolved() if "data.split_by" in job.config.left_out() else job
        if reason := ingestion.too_old(dated.readable):
            raise InputError(reason)
    return job


def check_data_paths(job: Job) -> dict[str, list[str]] | None:
    """Returns the data's files, so that they need not be listed again."""
    root, data = job.root, job.config.data
    if any(
        map(is_database, (*data.sources, data.eval or "", *job.config.related_sources.values()))
    ):
        return None  # Its files are there only once they are fetched.
    for key, paths in (listed := digests.data_files(job.config)).items():
        if any(
            path.startswith(root / "artifacts/") or path == root / "root.json" for path in paths
        ):
            raise InputError(
                f"{key} takes in the run root, {root.path}. Narrow it, or choose another --root."
            )
    return listed


def check_served_model(job: Job) -> None:
    if not job.flags.skip_comparison:
        job.root.serving.require_whole()


def new_entry(job: Job) -> Entry:
    return job.root.history.begin(
        "run",
        data_digest=job.data_digest,
        config=job.config.without_secrets(),
        origin=job.origin,
    )


def new_monitor_entry(job: Job) -> Entry:
    """Finds the input, and gives the run its number. The caller holds the root."""
    assert job.input is not None
    check_locations(job)
    versions.chosen(job.root, job.version)
    if is_database(job.input):
        databases.fetch(job.input, job.query, "--query", job.readable_input)
    elif job.query:
        raise InputError(f"--query needs a database URL as INPUT, and {job.input} is none.")
    related.fetch_related(job.config, job.queries)
    return job.root.history.begin(
        "monitor",
        data_digest=digests.of_data(_input_files(job), job.root / "input_digests.json"),
        config=job.config.without_secrets(),
    )


def _input_files(job: Job) -> dict[str, list[str]]:
    """With the images that it names, if it is a table of them."""
    source, data = job.readable_input, job.readable.data
    found = {"INPUT": digests.existing("INPUT", source)}
    found |= {
        key: digests.existing(key, each) for key, each in job.readable.related_sources.items()
    }
    if data.image:
        from tidegate.sources.images import label_table

        if label_table.is_table(source, data):
            found |= label_table.image_files(
                data.model_copy(update={"train": source, "eval": None})
            )
    return found
