"""Everything that one run of the DAG is built from."""

import dataclasses
import os
from collections.abc import Mapping

from tidegate import hashing
from tidegate.components.tables import databases
from tidegate.config import Config, Feature
from tidegate.config.database_urls import is_database
from tidegate.config.features import untyped
from tidegate.pipeline.workspace import digests
from tidegate.pipeline.workspace.root import Root
from tidegate.records.manifest import Origin
from tidegate.seams.data_kinds import DATA_KINDS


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
    # The runner fills in the rest, once it holds the root.
    data_digest: str = ""
    model_files_digest: str = ""
    features_inferred: bool = False
    added_columns: tuple[str, ...] = ()
    """Those that the served model's data lacked. They have no say in how rows are split."""
    run: int = 0
    origin: Origin | None = None
    refusals: tuple[str, ...] = ()
    """Of the user's own steps, as far as they have run."""

    @classmethod
    def of(cls, root: Root, flags: Flags) -> "Job":
        return cls(root.config, root, flags).with_digests()

    @property
    def queries(self) -> str:
        return self.root / "queries"

    @property
    def readable(self) -> Config:
        """The config, with each database replaced by the file that its rows are fetched to."""
        data = databases.located(self.config.data, self.queries)
        return self.config.model_copy(update={"data": data})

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
            self.in_service(),
        )

    def in_service(self) -> str:
        return self.root.serving.state()

    def settled(self) -> "Job":
        """With all that takes a look at the data to decide."""
        from tidegate.components.tables import named_columns
        from tidegate.components.tables.splitting import identity

        job, serving = self.with_features(), self.root.serving
        named_columns.refuse_unknown(job.readable)
        served = serving.path(version) if (version := serving.current()) else None
        added = identity.added_columns(job.readable.data, served)
        return dataclasses.replace(job, added_columns=added)

    def with_features(self, chosen: Mapping[str, Feature] | None = None) -> "Job":
        """If the config leaves features or their columns' types to the data, decides them.

        `chosen` is what an earlier process has decided for this run.
        """
        listed = self.config.features
        if (listed and not untyped(listed)) or not DATA_KINDS[self.config.data.kind].has_features:
            return self
        from tidegate.components.tables.inference.infer import infer_features, infer_types

        data = self.readable.data
        features = chosen or (infer_types(data, listed) if listed else infer_features(data))
        config = self.config.model_copy(update={"features": features})
        return dataclasses.replace(self, config=config, features_inferred=not listed)
