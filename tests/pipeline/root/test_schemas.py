from pathlib import Path

import pytest

from tests.pipeline.root.pushing import push
from tidegate.checks import schemas
from tidegate.pipeline.root import versions


def write_schema(root, **shares):
    entries = (
        f'feature {{ name: "{name}" presence {{ min_fraction: {share} }} }}\n'
        for name, share in shares.items()
    )
    Path(root.schema).write_text("# Mine.\n" + "".join(entries))


def shares(path):
    return {entry.name: entry.presence.min_fraction for entry in schemas.read(path).feature}


@pytest.mark.parametrize(("carried", "a"), [(True, 0.9), (False, 0.5)])
def test_the_schema_goes_back_but_for_what_was_edited_since(root, carried, a):
    options = {} if carried else {"schema_path": None}
    write_schema(root, a=0.9, b=0.9)
    push(root, "A", columns="ab", **options)
    write_schema(root, a=0.5, b=0.5, c=0.5)
    push(root, "B", columns="abc")
    write_schema(root, a=0.5, b=0.7, c=0.5)

    (warning,) = versions.rollback(root).warnings
    assert shares(root.schema) == {"a": a, "b": 0.7}
    assert "# Mine." in Path(root.schema).read_text()
    kept = root / "schema.before-version-3.pbtxt"
    assert kept in warning
    assert shares(kept) == {"a": 0.5, "b": 0.7, "c": 0.5}


def test_a_schema_that_cannot_be_read_does_not_stop_a_rollback(root):
    push(root, "A")
    push(root, "B")
    Path(root.schema).write_text("feature {")
    restored = versions.rollback(root)
    assert restored.version == 3
    assert "could not go back" in restored.warnings[0]
