"""A program written against a release still imports what it did, and calls it as it did."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

LISTS = sorted(Path(__file__).parent.glob("names-*.txt"))


def fault(line):
    module, name, arguments = re.fullmatch(r"([\w.]+):(\w+)(?:\((.*)\))?", line).groups()
    try:
        found = getattr(importlib.import_module(module), name)
        if arguments is not None:
            ordered, _, named = (re.findall(r"\w+", part) for part in arguments.partition("*"))
            inspect.signature(found).bind(*ordered, **dict.fromkeys(named))
            inspect.signature(found).bind(**dict.fromkeys(ordered + named))
    except (ImportError, AttributeError, TypeError) as error:
        return f"{line}: {error}"
    return None


@pytest.mark.parametrize("names", LISTS, ids=lambda path: path.stem)
def test_every_released_name_imports_and_takes_its_arguments(names):
    faults = list(filter(None, map(fault, names.read_text().splitlines())))
    assert not faults, "\n".join(faults)


def test_a_lost_name_or_argument_is_noticed():
    assert "has no attribute" in fault("tidegate.record:Never")
    assert "No module named" in fault("tidegate.never:Value")
    assert "argument" in fault("tidegate.files:read(file)")


def test_an_old_path_gives_the_very_class_that_the_code_uses():
    from tidegate.dataset import Dataset as Released
    from tidegate.records.dataset import Dataset

    assert Released is Dataset
