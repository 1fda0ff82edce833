import subprocess
from pathlib import Path

import pytest

import tidegate
from tests.cloud import wheel


def contents(package):
    package = Path(package)
    folders = [package, *(path for path in package.iterdir() if path.is_symlink())]
    found = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(package) for path in found if path.suffix != ".pyc"}


@pytest.mark.slow
def test_the_wheel_holds_every_module_preset_and_template(tmp_path):
    where = "import tidegate; print(tidegate.__path__[0], end='')"
    installed = subprocess.check_output([wheel.environment(tmp_path), "-I", "-c", where], text=True)
    assert installed.startswith(str(tmp_path))
    assert contents(installed) == contents(tidegate.__path__[0])
