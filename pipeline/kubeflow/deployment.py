"""A config's deployment on a cluster: its image, root, GPUs and environment variables.

Defaults are filled in, and contradictions are refused. A secret is only named, never written down.
"""

import dataclasses
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from tidegate import files, urls
from tidegate.config import Config
from tidegate.config.database_urls import is_database, without_password
from tidegate.config.section import VARIABLE
from tidegate.errors import InputError
from tidegate.pipeline.kubeflow.packed_config import data_paths, on_cluster, to_parameter
from tidegate.pipeline.root import stores
from tidegate.pipeline.runner import beam_args
from tidegate.version import VERSION


@dataclasses.dataclass(frozen=True)
class Deployment:
    config: Config
    image: str
    root: str
    gpus: int
    monitored: str | None = None
    """The input, if the definition is to monitor the served model and not to train one."""
    query: str | None = None

    @classmethod
    def of(cls, config: Config, image: str | None, root: str | None) -> "Deployment":
        cluster = config.kubeflow
        image = image or cluster.image or f"tidegate:{VERSION}"
        if config.beam.runner != "local" and not config.beam.image:
            beam = config.beam.model_copy(update={"image": image})
            config = config.model_copy(update={"beam": beam})
        root = urls.require_path(root or os.path.join(cluster.mount, "runs", config.name))
        root = root.rstrip("/") if files.is_remote(root) else os.path.abspath(root)
        gpus = int(config.train.device != "cpu") if cluster.gpus is None else cluster.gpus
        if config.train.device == "gpu" and not gpus:
            raise InputError("train.device is gpu, but kubeflow.gpus is 0. Change one of them.")
        beam_args.check(config, root)
        stores.of(root, config.metadata)
        return cls(config, image, root, gpus)

    def monitoring(self, source: str, query: str | None) -> "Deployment":
        source = without_password(source)
        if query and not is_database(source):
            raise InputError(f"--query needs a database URL in --monitor, and {source} is none.")
        source = (
            source if files.is_remote(source) or is_database(source) else os.path.abspath(source)
        )
        return dataclasses.replace(self, monitored=to_parameter(source), query=query, gpus=0)

    @property
    def command(self) -> str:
        return "monitor" if self.monitored else "run"

    @property
    def name(self) -> str:
        return f"{self.config.name} monitor" if self.monitored else self.config.name

    @property
    def sources(self) -> list[tuple[str, str]]:
        """What the first task reads, each with the setting that names it."""
        own = [(f"data.{key}", p) for key, paths in data_paths(self.config).items() for p in paths]
        given = [("--monitor", self.monitored)] if self.monitored else own
        return [*given, *self.config.related_sources.items()]

    def unreachable_paths(self) -> list[str]:
        """A message for each path that a pod cannot reach."""
        config, weights = self.config, self.config.model.weights
        paths = [
            *self.sources,
            ("data.schema", config.data.schema_file),
            ("model.weights", weights if weights and os.path.isabs(weights) else None),
            ("metadata.sqlite", config.metadata.sqlite),
            ("--root", self.root),
        ]
        places = [f"under {config.kubeflow.mount}"] if config.kubeflow.volume else []

        def advice(key: str) -> str:
            remote = [] if key in ("metadata.sqlite", "model.weights") else ["in gs:// or s3://"]
            return " or ".join([*places, *remote]) or "on a kubeflow.volume"

        return [
            f"{key}: the steps cannot reach {path}. Give a path {advice(key)}."
            for key, path in paths
            if path and not VARIABLE.fullmatch(path)
            if not on_cluster(config, re.sub("^sqlite:///(file:)?", "", path))
        ]


class SecretKey(NamedTuple):
    secret: str
    key: str


def plain_variables(config: Config) -> dict[str, str]:
    cluster = config.kubeflow.without_secrets()
    caches = {
        # This TensorFlow compiles its kernels for an H100, or a later GPU, at each first start.
        "CUDA_CACHE_PATH": os.path.join(cluster.mount, "cache/cuda"),
        "CUDA_CACHE_MAXSIZE": str(4 << 30),
        "HF_HUB_CACHE": os.path.join(cluster.mount, "cache/huggingface"),
    }
    given = (caches if cluster.volume else {}) | cluster.env
    secret = {*cluster.secrets, *(name for name, value in given.items() if value == f"${{{name}}}")}
    return {name: value for name, value in given.items() if name not in secret}


def secret_variables(config: Config, sources: Iterable[str] = ()) -> dict[str, SecretKey]:
    """By variable, for a step that reads these sources itself. `kubeflow` outranks each default."""
    cluster, hidden = config.kubeflow, config.portable()
    env = (value for name, value in hidden.kubeflow.env.items() if value == f"${{{name}}}")
    defaults = {
        **_named_in((*hidden.beam.args, *hidden.notify.urls, *env), cluster.default_secret),
        **_named_in(filter(is_database, sources), cluster.database_secret),
    }
    if config.metadata.mysql:
        defaults[stores.PASSWORD_VARIABLE] = SecretKey(cluster.mysql_secret, "password")
    for name, place in cluster.secrets.items():
        secret, _, key = place.partition("/")
        defaults[name] = SecretKey(secret, key or name)
    return {name: key for name, key in defaults.items() if name not in plain_variables(config)}


def _named_in(texts: Iterable[str], secret: str) -> dict[str, SecretKey]:
    return {name: SecretKey(secret, name) for name in VARIABLE.findall(" ".join(texts))}
