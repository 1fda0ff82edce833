import types

import pytest
from kfp.dsl import pipeline_task


@pytest.fixture(autouse=True)
def nameless_callers(monkeypatch):
    """KFP looks up who calls each setter, for a message. Under xdist that is 14 s a definition."""
    frames = [(None, "", 0, "a setter")] * 2
    monkeypatch.setattr(pipeline_task, "inspect", types.SimpleNamespace(stack=lambda: frames))
