from tidegate import files
from tidegate.pipeline.root.digests import closure


def reached(folder, sources, package=""):
    """Writes the sources, and names those that the first one leads to."""
    for name, text in sources.items():
        files.write(str(folder / name), text)
    found = closure(folder / next(iter(sources)), folder, package)
    return {str(path.relative_to(folder)) for path in found[1:]}


def test_a_pattern_covers_every_file_that_a_seam_may_load(tmp_path):
    loaded = {
        "tidegate/kinds/tables/__init__.py": "",
        "tidegate/kinds/tables/ingest.py": "from tidegate import shared",
        "tidegate/kinds/images/ingest/__init__.py": "",
        "tidegate/shared.py": "",
        "tidegate/__init__.py": "from tidegate.api import frames",
    }
    others = {
        "tidegate/kinds/tables/survey.py": "",
        "tidegate/kinds/other/__init__.py": "",
        "tidegate/api/frames.py": "",
    }
    step = {"tidegate/step.py": 'kind.load("tidegate.kinds.{}.ingest")'}
    assert reached(tmp_path, step | loaded | others, "tidegate") == set(loaded)


def test_relative_imports_are_followed(tmp_path):
    imported = {
        "blocks/__init__.py": "from . import dense",
        "blocks/dense.py": "from .parts.norm import layer",
        "blocks/parts/norm.py": "from ..sizes import WIDTH\nfrom .... import nothing",
        "blocks/sizes.py": "",
    }
    others = {"dense.py": "", "blocks/unused.py": ""}
    assert reached(tmp_path, {"net.py": "from . import blocks"} | imported | others) == set(
        imported
    )
