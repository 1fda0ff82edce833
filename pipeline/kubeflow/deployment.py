"""What a config comes to on a cluster, with the defaults filled in and the impossible refused."""

import dataclasses
import os

import tidegate
from tidegate import files
from tidegate.config import Config
from tidegate.errors import InputError
from tidegate.pipeline.kubeflow.packed_config import data_paths, on_cluster
from tidegate.pipeline.runner import beam_args
from tidegate.pipeline.workspace import stores


@dataclasses.dataclass(frozen=True)
class Deployment:
    config: Config
    image: str
    root: str
    gpus: int

    @classmethod
    def of(cls, config: Config, image: str | None, root: str | None) -> "Deployment":
        cluster = config.kubeflow
        image = image or cluster.image or f"tidegate:{tidegate.__version__}"
        if config.beam.runner != "local" and not config.beam.image:
            beam = config.beam.model_copy(update={"image": image})
            config = config.model_copy(update={"beam": beam})
        root = root or os.path.join(cluster.mount, "runs", config.name)
        root = root.rstrip("/") if files.is_remote(root) else os.path.abspath(root)
        gpus = int(config.train.device != "cpu") if cluster.gpus is None else cluster.gpus
        if config.train.device == "gpu" and not gpus:
            raise InputError("train.device is gpu, but kubeflow.gpus is 0. Change one of them.")
        beam_args.check(config, root)
        stores.of(root, config.metadata)
        return cls(config, image, root, gpus)

    def out_of_reach(self) -> list[str]:
        """A sentence for each path that means nothing in a pod."""
        config, weights = self.config, self.config.model.weights
        paths = [
            *((f"data.{key}", path) for key, each in data_paths(config).items() for path in each),
            ("data.schema", config.data.schema_file),
            ("model.weights", weights if weights and os.path.isabs(weights) else None),
            ("metadata.sqlite", config.metadata.sqlite),
            ("--root", self.root),
        ]
        places = [f"under {config.kubeflow.mount}"] if config.kubeflow.volume else []

        def cure(key: str) -> str:
            remote = [] if key in ("metadata.sqlite", "model.weights") else ["in gs://"]
            return " or ".join([*places, *remote]) or "on a kubeflow.volume"

        return [
            f"{key}: the steps cannot reach {path}. Give a path {cure(key)}."
            for key, path in paths
            if path and not on_cluster(config, path.removeprefix("sqlite:///"))
        ]
