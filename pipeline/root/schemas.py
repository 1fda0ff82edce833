"""Takes the user's schema back with the model, in a rollback."""

import copy
import os
from collections.abc import Collection

from tensorflow_metadata.proto.v0.schema_pb2 import Feature, Schema

from tidegate import files
from tidegate.checks import schema_file
from tidegate.pipeline.root import Root
from tidegate.records.manifest import SCHEMA_FILE, Manifest
from tidegate.releases.serving import holder


def restore(root: Root, left: int, restored: int) -> str | None:
    """Returns where the schema is kept as it was, if it has changed."""
    serving = root.serving
    if (today := schema_file.read(root.schema)) is None:
        return None

    def carried_by(version: int) -> Schema | None:
        path = os.path.join(holder(serving.path(version), SCHEMA_FILE), SCHEMA_FILE)
        return None if serving.damaged_file(version) else schema_file.read(path)

    added = _columns(serving.manifest(left)) - _columns(serving.manifest(restored))
    revised = undo(today, carried_by(left) or today, carried_by(restored), added)
    if revised == today:
        return None
    files.copy(root.schema, kept := root / f"schema.before-version-{restored}.pbtxt")
    schema_file.write(root.schema, revised)
    return kept


def undo(today: Schema, left: Schema, restored: Schema | None, added: Collection[str]) -> Schema:
    """Undoes what changed between two versions, but for columns that have been edited since.

    Versions of earlier releases carry no schema. For them only the `added` columns go.
    """
    now, was, wanted = map(_by_name, (today, left, restored or left))
    chosen = (
        wanted.get(name) if now.get(name) == was.get(name) else now.get(name)
        for name in now | wanted
        if name not in added
    )
    revised = copy.deepcopy(today)
    del revised.feature[:]
    revised.feature.extend(feature for feature in chosen if feature is not None)
    return revised


def _by_name(schema: Schema) -> dict[str, Feature]:
    return {feature.name: feature for feature in schema.feature}


def _columns(manifest: Manifest | None) -> set[str]:
    return {column.name for column in manifest.columns} if manifest else set()
