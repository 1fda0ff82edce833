from pathlib import Path

import tomli
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

REPOSITORY = Path(__file__).parents[1]


def test_each_lower_bound_is_the_version_that_is_tested():
    project = tomli.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    locked = dict(
        line.split("==") for line in (REPOSITORY / "requirements.lock").read_text().split()
    )
    needed = map(Requirement, project["dependencies"] + project["optional-dependencies"]["s3"])
    lowest = {
        canonicalize_name(each.name): [
            s.version for s in each.specifier if s.operator in (">=", "==")
        ]
        for each in needed
    }
    assert lowest == {name: [locked[name]] for name in lowest}
