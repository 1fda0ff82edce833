import functools

import pytest


@pytest.fixture(scope="session")
def problem_named(tmp_path_factory):
    """Makes one of problems.py's on first use."""
    from tests.modules import problems

    return functools.cache(lambda name: getattr(problems, name)(tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def xor(problem_named):
    return problem_named("xor")
