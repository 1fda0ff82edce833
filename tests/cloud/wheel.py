"""What the image holds, without a container engine: the wheel and its dependencies."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.cloud.programs import REPOSITORY


def environment(folder):
    """Returns the Python of a new environment in which no source of tidegate can be imported."""
    context = folder / "context"
    context.mkdir()
    for line in (REPOSITORY / "kubeflow/Dockerfile.dockerignore").read_text().splitlines():
        if line.startswith("!") and (path := REPOSITORY / line[1:]).is_dir():
            shutil.copytree(path, context / path.name, symlinks=True)
        elif line.startswith("!"):
            shutil.copy(path, context)
    venv.create(folder / "venv", symlinks=True)
    (packages,) = (folder / "venv").glob("lib/*/site-packages")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index"]
    subprocess.run([*pip, "--no-build-isolation", "--target", packages, context], check=True)
    shutil.rmtree(context)
    # Linked, since a second installation of TensorFlow would take minutes.
    for dependency in Path(sysconfig.get_path("purelib")).iterdir():
        if "tidegate" not in dependency.name:
            (packages / dependency.name).symlink_to(dependency)
    return str(folder / "venv/bin/python")
