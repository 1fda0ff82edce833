import os

import pytest

from tidegate.pipeline import process

# Tests contact nothing but loopback; Google's libraries would look for a metadata server.
os.environ["NO_GCE_CHECK"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# The other worker has the other core, and a thread that spins would take it from there.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with process.heavy_imports():
        return (yield)
