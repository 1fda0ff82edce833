import pytest

from tests.pipeline.root.pushing import CONFIG, load
from tidegate.pipeline.root import Root


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr("tidegate.releases.smoke_test.check", load)
    root = Root.of(CONFIG, str(tmp_path / "root"))
    with root.for_writing("run"):
        return root
