"""The other table models on the census data. The runs share a root, and so their data steps."""

from pathlib import Path

import pytest

from tests.integration.harness import run

pytestmark = pytest.mark.slow

CLASSIC = Path(__file__).parents[3] / "examples" / "classic_census.yaml"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("census")


@pytest.mark.parametrize("name", ["linear", "dnn"])
def test_each_side_alone_reaches_the_floor(root, name):
    result = run("census", root, "--no-push", sets=[f"model.name={name}"])
    assert result["metrics"]["accuracy"] >= 0.85
    assert result["metrics"]["auc"] >= 0.9


def test_the_classic_recipe_reaches_its_known_score_without_batch_norm(root):
    result = run(CLASSIC, root, "--no-push", sets=["model.batch_norm=false"])
    assert result["examples"]["eval"] == 16_281
    assert result["metrics"]["accuracy"] >= 0.845
    assert result["metrics"]["auc"] >= 0.9
