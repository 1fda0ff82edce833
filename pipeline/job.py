"""Everything that one run of the DAG is built from."""

import dataclasses

from tidegate import files, hashing
from tidegate.config import Config
from tidegate.pipeline.workspace import digests
from tidegate.pipeline.workspace.root import Root


@dataclasses.dataclass(frozen=True)
class Flags:
    push: bool = True
    accept_data_changes: bool = False
    skip_comparison: bool = False


@dataclasses.dataclass(frozen=True)
class Job:
    config: Config
    root: Root
    flags: Flags
    data_digest: str
    model_files_digest: str = ""
    features_inferred: bool = False

    @classmethod
    def of(cls, root: Root, flags: Flags) -> "Job":
        config = root.config
        data = digests.of_data(digests.data_files(config), root / "digests.json")
        return cls(config, root, flags, data, digests.of_model_files(config))

    def fingerprint(self) -> str:
        """Equal fingerprints give equal results, so a run that has one need not be repeated."""
        schema = self.root.schema
        return hashing.of_text(
            self.data_digest,
            self.model_files_digest,
            digests.of_settings(self.config),
            digests.of_all_code(),
            self.flags,
            files.is_file(schema) and hashing.of_file(schema),
            self.in_service(),
        )

    def in_service(self) -> str:
        """Tells one version from another, even if `serving/` was emptied and filled again."""
        version = self.root.serving.current()
        manifest = self.root.serving.manifest(version)
        return f"{version} {manifest and manifest.model_digest}"

    def with_features(self) -> "Job":
        """Chooses a table's features as `init` would, if the config lists none."""
        if self.config.data.kind != "table" or self.config.features:
            return self
        from tidegate.components.tables.inference.infer import infer_features

        config = self.config.model_copy(update={"features": infer_features(self.config.data)})
        return dataclasses.replace(self, config=config, features_inferred=True)
