"""The variables that the steps are given. A secret is only ever named, and never written down."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from tidegate.config import Config
from tidegate.config.database_urls import is_database
from tidegate.config.variables import VARIABLE
from tidegate.pipeline.workspace import stores


class SecretKey(NamedTuple):
    secret: str
    key: str


def plain(config: Config) -> dict[str, str]:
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


def secrets(config: Config, sources: Iterable[str] = ()) -> dict[str, SecretKey]:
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
    return {name: key for name, key in defaults.items() if name not in plain(config)}


def _named_in(texts: Iterable[str], secret: str) -> dict[str, SecretKey]:
    return {name: SecretKey(secret, name) for name in VARIABLE.findall(" ".join(texts))}
