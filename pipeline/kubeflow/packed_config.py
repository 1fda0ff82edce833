"""A config and the small files that it names, packed into a compiled definition."""

import base64
import json
import os
import re
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from tidegate import files, hashing
from tidegate.config import Config, loading
from tidegate.errors import InputError
from tidegate.pipeline.kubeflow.escapes import is_rewritten
from tidegate.pipeline.root import digests
from tidegate.pipeline.runner.beam_args import is_inside
from tidegate.records.base import Value
from tidegate.version import VERSION

PRESET = "preset:"
"""Stands for the package's data folder, which lies elsewhere in the image than here."""

# Linux allows 128 KiB in one variable. Argo up to 3.5 puts a step's whole template in one, and KFP
# up to 2.13 writes the task into that twice. The rest of the task takes under 8 kB.
_MAX_BYTES = 56_000
_MAX_READABLE_BYTES = 16_000
_CONFIG = "config.yaml"


class PackedConfig(Value):
    version: str
    config: str
    """YAML. A relative path in it names one of the attachments. Empty if it is one itself."""
    attachments: str
    """Encoded, because a user's code may hold what is rewritten on the way to a pod."""

    @classmethod
    def of(cls, config: Config) -> "PackedConfig":
        tree = config.portable().model_dump(mode="json", exclude_unset=True)
        for key, paths in data_paths(config).items():
            tree["data"][key] = paths if paths[1:] else paths[0]
        attached: dict[str, Path] = {}
        folders: dict[Path, str] = {}
        for code in config.own_code:
            if not on_cluster(config, code.file):
                file, *imported = map(Path, digests.sources_of(code))
                folder = folders.setdefault(file.parent, f"code{len(folders) or ''}")
                for path in (file, *imported):
                    attached[f"{folder}/{path.relative_to(file.parent)}"] = path
                code.move(tree, f"{folder}/{file.name}")
        if isinstance(classes := config.model.classes, str) and not on_cluster(config, classes):
            file = Path(digests.existing("model.classes", classes)[0])
            attached[f"classes/{file.name}"] = file
            tree["model"]["classes"] = f"classes/{file.name}"
        contents = {name: path.read_bytes() for name, path in attached.items()}
        text = yaml.safe_dump(tree, sort_keys=False, allow_unicode=True)
        if _size_in_a_template(text) > _MAX_READABLE_BYTES or is_rewritten(text):
            contents[_CONFIG], text = text.encode(), ""
        packed = cls(version=VERSION, config=text, attachments=_encode(contents))
        if (size := _size_in_a_template(packed.config + packed.attachments)) > _MAX_BYTES:
            raise InputError(
                f"The config and the files that it names come to {size:,} bytes, and a Kubeflow "
                f"step takes {_MAX_BYTES:,}. Put your code or the list of classes on the volume, "
                f"under {config.kubeflow.mount}."
            )
        return packed

    def open(self, overrides: Sequence[str] = ()) -> Config:
        if self.version != VERSION:
            raise InputError(
                f"The definition was compiled by tidegate {self.version}, and the image holds "
                f"{VERSION}. Compile it again, or build the image again."
            )
        # Named by content: paths are part of cache keys, so they must be the same in every pod.
        name = f"tidegate-{hashing.of_text(self.attachments)[:16]}"
        folder = Path(tempfile.gettempdir(), name)
        for relative, content in _decode(self.attachments):
            files.write(str(folder / relative), content)
        path = str(folder / f"{hashing.of_text(self.config)[:16]}-{_CONFIG}")
        files.write(path, self.config or files.read(str(folder / _CONFIG)))
        return loading.load(path, overrides)


def data_paths(config: Config) -> dict[str, list[str]]:
    """`data.train` and any `data.eval`, as run parameters."""
    paths = {"train": config.data.sources, "eval": [config.data.eval] if config.data.eval else []}
    return {key: list(map(to_parameter, each)) for key, each in paths.items() if each}


def data_parameters(config: Config) -> dict[str, str]:
    """A run parameter is text: one path, or a JSON list of several."""
    return {
        key: json.dumps(paths, ensure_ascii=False) if paths[1:] else paths[0]
        for key, paths in data_paths(config).items()
    }


def data_override(key: str, parameter: str) -> str:
    """The `--set` that a run parameter amounts to. An empty one removes the setting."""
    value: str | list[str] | None = from_parameter(parameter) or None
    if parameter.startswith("["):
        try:
            value = [from_parameter(str(path)) for path in json.loads(parameter)]
        except ValueError:
            raise InputError(
                f'{key}_data: {parameter} is not a JSON list. Write it as ["/a.csv", "/b.csv"].'
            ) from None
    return f"data.{key}={json.dumps(value, ensure_ascii=False)}"


def on_cluster(config: Config, path: str) -> bool:
    volume = [config.kubeflow.mount] if config.kubeflow.volume else []
    return files.is_remote(path) or path.startswith(PRESET) or is_inside(path, volume)


def to_parameter(path: str) -> str:
    if is_inside(path, [str(loading.PRESETS)]):
        return PRESET + os.path.relpath(path, loading.PRESETS)
    return path


def from_parameter(path: str) -> str:
    return str(loading.PRESETS / path.removeprefix(PRESET)) if path.startswith(PRESET) else path


def _size_in_a_template(text: str) -> int:
    """As JSON within JSON, in which Go also escapes what HTML would read."""
    return len(json.dumps(json.dumps(re.sub("[<>&]", "\0", text))))


def _encode(contents: dict[str, bytes]) -> str:
    # Latin-1 maps each byte to a character, whatever the file's own encoding.
    text = json.dumps({name: content.decode("latin-1") for name, content in contents.items()})
    return base64.b64encode(zlib.compress(text.encode(), 9)).decode()


def _decode(attachments: str) -> Iterator[tuple[str, bytes]]:
    for name, text in json.loads(zlib.decompress(base64.b64decode(attachments))).items():
        yield name, text.encode("latin-1")
