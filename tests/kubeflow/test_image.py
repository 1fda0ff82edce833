"""kubeflow/Dockerfile, built by buildah with no daemon and no registry. `make test-image` runs it.

It needs root, and Debian's buildah and debootstrap. Two local images stand in for the published
ones: a minimal Debian 12 with this Python in /usr/local, and Beam's with an empty launcher.
"""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cloud.kfp_execution import execute
from tests.cloud.programs import REPOSITORY
from tests.integration.harness import tidegate

pytestmark = pytest.mark.image

# What the published base has for Python's own modules.
LIBRARIES = "ca-certificates,libsqlite3-0,libffi8,libssl3,libreadline8,libexpat1,netbase,tzdata"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
BASE, BEAM, IMAGE = (f"localhost/tidegate-{name}" for name in ("base", "beam", "test"))


def buildah(*arguments):
    environment = os.environ | {"BUILDAH_ISOLATION": "chroot"}
    command = ["buildah", *map(str, arguments)]
    return subprocess.check_output(command, env=environment, text=True).strip()


def commit(tree, name, *settings):
    container = buildah("from", "scratch")
    buildah("copy", container, tree, "/")
    buildah("config", *(f"--env={setting}" for setting in settings), container)
    buildah("commit", "--rm", container, name)


def make_base(tree):
    options = ["--variant=minbase", f"--include={LIBRARIES}"]
    subprocess.run(["debootstrap", *options, "bookworm", tree], check=True)
    unwanted = shutil.ignore_patterns("site-packages", "test", "bin")
    shutil.copytree(sys.base_prefix, tree / "usr/local", ignore=unwanted, dirs_exist_ok=True)
    shutil.copy(Path(sys.executable).resolve(), tree / "usr/local/bin/python")
    for command in ("ldconfig", "python -m ensurepip --default-pip"):
        subprocess.run(["chroot", tree, "sh", "-lc", command], check=True)
    # The build trusts the package indexes that this machine does.
    shutil.copy(CERTIFICATES, tree / "etc/ssl/host.crt")
    trust = (f"{name}=/etc/ssl/host.crt" for name in ("SSL_CERT_FILE", "PIP_CERT"))
    commit(tree, BASE, "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", *trust)


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bases")
    if BASE not in buildah("images", "--format={{.Name}}").split():
        make_base(folder / "base")
        (folder / "beam/opt/apache/beam").mkdir(parents=True)
        (folder / "beam/opt/apache/beam/boot").touch()
        commit(folder / "beam", BEAM)
    recipe = REPOSITORY / "kubeflow/Dockerfile"
    bases = (f"--build-arg=BASE={BASE}", f"--build-arg=BEAM={BEAM}", "--pull-never", "--layers")
    ignored = f"--ignorefile={recipe}.dockerignore"
    print(buildah("build", *bases, ignored, f"--file={recipe}", f"--tag={IMAGE}", REPOSITORY))
    yield (name := buildah("from", "--pull-never", IMAGE))
    buildah("rm", name)


def test_it_has_what_the_steps_load_and_nothing_for_development(container):
    script = "command -v g++ pytest uv; python -c 'import farmhash, lightgbm, boto3; print(1)'"
    assert buildah("run", container, "sh", "-c", script) == "1"


def test_it_runs_census_from_a_compiled_definition(container, tmp_path):
    tidegate("compile", "census", "--image", IMAGE, "--out", tmp_path / "census.yaml")
    enter = ["buildah", "run", "--isolation=chroot", f"--volume={tmp_path}:{tmp_path}", container]
    (python := tmp_path / "python").write_text(f'#!/bin/sh\nexec {shlex.join(enter)} python "$@"\n')
    python.chmod(0o755)
    done = execute(tmp_path / "census.yaml", python=python, root=str(tmp_path / "root"))
    assert not done.failed
    assert done.metrics["accuracy"] > 0.86
    assert (tmp_path / "root/serving/1/saved_model.pb").is_file()
    assert "/opt/tidegate/lib" in done.log
