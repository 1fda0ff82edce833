"""Two exports for the rows of regions.py."""

import pytest

from tests.components.regions import NO_YES
from tests.evaluation.gate.exports import export, yes_if


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good") / "Format-Serving"
    return export(folder, {"x": "number"}, NO_YES, lambda raw: yes_if(3 * raw["x"]))


@pytest.fixture(scope="module")
def worse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worse") / "Format-Serving"
    return export(folder, {"x": "number"}, NO_YES, lambda raw: yes_if(raw["x"] - 0.3))
