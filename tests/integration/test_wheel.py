import shutil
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


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return wheel.environment(tmp_path_factory.mktemp("wheel"))


@pytest.mark.slow
def test_the_wheel_holds_every_module_preset_and_template(python):
    where = "import tidegate; print(tidegate.__path__[0], end='')"
    installed = subprocess.check_output([python, "-I", "-c", where], text=True)
    assert installed.startswith(str(Path(python).parents[1]))
    assert contents(installed) == contents(tidegate.__path__[0])


@pytest.mark.slow
def test_mypy_passes_a_users_script_and_finds_its_mistakes(python, tmp_path):
    script = shutil.copy(Path(__file__).parents[1] / "api/users_script.py", tmp_path)
    mypy = [python, "-I", "-m", "mypy", "--strict", "--config-file=", script]
    done = subprocess.run(mypy, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
