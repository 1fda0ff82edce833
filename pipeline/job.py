"""Everything that one run of the DAG is built from."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from tidegate import defaults, hashing
from tidegate.config import Config, loading
from tidegate.config.database_urls import is_database
from tidegate.config.features import untyped
from tidegate.defaults.inference import Inference
from tidegate.pipeline.root import Root, digests
from tidegate.records.manifest import Origin
from tidegate.sources import related

_NAMING_COLUMNS = ("features", "data.key", "data.split_by")


@dataclasses.dataclass(frozen=True)
class Flags:
    push: bool = True
    accept_data_changes: bool = False
    skip_comparison: bool = False
    accept: tuple[str, ...] = ()
    """Columns whose change is accepted, whatever it is."""


@dataclasses.dataclass(frozen=True)
class Job:
    config: Config
    root: Root
    flags: Flags = Flags()
    input: str | None = None
    """What `monitor` is to read: a file, folder or glob, or a database's URL without password."""
    query: str | None = None
    version: int | None = None
    """What `monitor` is to judge, if not the version in service."""
    # The runner fills in the rest, once it holds the root.
    data_digest: str = ""
    model_files_digest: str = ""
    inferred: dict[str, Any] = dataclasses.field(default_factory=dict)
    """By dotted key, the settings in `config` that the user left out."""
    warnings: tuple[str, ...] = ()
    """Warnings about the inferred settings."""
    added_columns: tuple[str, ...] = ()
    """The columns that the served model's data lacked. They do not affect the split."""
    run: int = 0
    origin: Origin | None = None
    refusals: tuple[str, ...] = ()
    """Why the user's own steps that have run refuse the model."""

    @property
    def baseline(self) -> int | None:
        """The version that the steps take as the served model."""
        return self.version or self.root.serving.current()

    @property
    def queries(self) -> str:
        return self.root / "queries"

    @property
    def readable(self) -> Config:
        """The config, with each database replaced by the file that its rows are fetched to."""
        return related.located(self.config, self.queries)

    @property
    def readable_input(self) -> str:
        """The input, or the file that its rows are fetched to."""
        assert self.input is not None
        return os.path.join(self.queries, "input") if is_database(self.input) else self.input

    def with_digests(self, listed: dict[str, list[str]] | None = None) -> "Job":
        """`listed` saves listing the data's files again."""
        listed = listed or digests.data_files(self.readable)
        data = digests.of_data(listed, self.root / "digests.json")
        model_files = digests.of_model_files(self.config)
        return dataclasses.replace(self, data_digest=data, model_files_digest=model_files)

    def fingerprint(self) -> str:
        """Equal fingerprints give equal results, so a run that has one need not be repeated."""
        return hashing.of_text(
            self.data_digest,
            self.model_files_digest,
            digests.of_own_code(self.config, "steps"),
            digests.of_settings(self.config),
            digests.of_all_code(),
            self.flags,
            digests.of_schema(self.root.schema),
            self.serving_state(),
        )

    def serving_state(self) -> str:
        return self.root.serving.state()

    def with_kind(self) -> "Job":
        """Call it before the data's files are listed, since it may divide a folder of images."""
        found = defaults.with_kind(self.config)
        return self.with_inferred(found.settings, found.warnings)

    def resolved(self) -> "Job":
        """The job with every setting that is inferred from the data filled in."""
        from tidegate.dataset import row_ids, survey

        job, serving = self._with_types()._with_defaults(), self.root.serving
        if job.config.made_columns:
            job = job.with_inferred({"features": job.config.with_made_features()})
        survey.refuse_unknown(job.readable)
        served = serving.path(version) if (version := serving.current()) else None
        left_out = tuple(sorted(self.config.left_out()))
        model_files = digests.of_model_files(job.config)
        return dataclasses.replace(
            job,
            added_columns=row_ids.added_columns(job.readable.data, served),
            model_files_digest=model_files,
            origin=digests.origin(serving, job.config, model_files, left_out),
        )

    def with_inferred(self, settings: dict[str, Any], warnings: Sequence[str] = ()) -> "Job":
        return dataclasses.replace(
            self,
            config=loading.with_settings(self.config, settings),
            inferred=self.inferred | settings,
            warnings=(*self.warnings, *warnings),
        )

    def _with_defaults(self) -> "Job":
        serving = self.root.serving
        served = serving.manifest(serving.current())
        earlier = defaults.inherited(self.config, served)
        if self.flags.accept_data_changes:  # A column may have come, or gone.
            earlier = {k: v for k, v in earlier.items() if not v or k not in _NAMING_COLUMNS}
        job = self.with_inferred(defaults.stated(earlier))
        found = Inference(job.readable, self.config.left_out() - earlier.keys(), before_run=True)
        found.served_types = {each.name: each.type for each in served.columns} if served else {}
        if found.open:
            defaults.infer(found)
        return job.with_inferred(found.settings, found.warnings)

    def _with_types(self) -> "Job":
        """Infers the types of the columns that only the user's functions read."""
        if not untyped(self.config.features) or self.config.data.has_images:
            return self
        from tidegate.defaults.column_roles import infer_types

        features = infer_types(self.readable.data, self.config.features)
        return self.with_inferred({"features": {n: f.as_dict() for n, f in features.items()}})
