import tempfile

import apache_beam as beam
import pytest

from tidegate.beam_jobs import factory, run_each
from tidegate.errors import InputError


def local():
    """Beam's default runner would download a binary."""
    return beam.Pipeline(argv=["--runner=FnApiRunner"])


def root(number):
    if number < 0:
        raise InputError(f"{number} has no root.\nDrop it.")
    return number**0.5


def test_results_come_in_the_order_of_the_items_and_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    squares, pipelines = [number**2 for number in range(30)], factory(local())
    assert list(run_each(pipelines(), "Root", root, squares, str(tmp_path))) == [*range(30)]
    assert not list(tmp_path.iterdir())


def test_the_first_input_error_comes_whole_after_the_results_before_it(tmp_path):
    items = [[1, 4], [9, -1, 16], [-2]]
    results = run_each(local(), "Root", root, items, str(tmp_path), divide=iter)
    assert [next(results) for _ in range(3)] == [1, 2, 3]
    with pytest.raises(InputError, match=r"^-1 has no root\.\nDrop it\.$"):
        next(results)
