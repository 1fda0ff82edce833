"""Lets a step run several Beam jobs, where TFX hands it a single pipeline."""

import copy
from collections.abc import Callable

import apache_beam as beam


def factory(template: beam.Pipeline) -> Callable[[], beam.Pipeline]:
    # A runner writes into its options (Dataflow, the job's name), so each job gets its own.
    return lambda: beam.Pipeline(options=copy.deepcopy(template.options))
