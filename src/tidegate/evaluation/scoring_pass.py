"""The one pass on Beam in which the gate, or `monitor`, scores every stored row.

Each of the two says in a subclass what it keeps of a shard.
"""

import abc
import dataclasses
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

import apache_beam as beam
from apache_beam.utils.shared import Shared

from tidegate import beam_jobs
from tidegate.config.gate import Slicing
from tidegate.dataset.stored import StoredSplit
from tidegate.evaluation import slices
from tidegate.records.evaluation import SliceTable
from tidegate.scoring import Columns, Rows, Scorer
from tidegate.targets.answers import Answers, Labels, Scores

Summary = TypeVar("Summary")

_ALL = slice(None)


@dataclasses.dataclass(frozen=True)
class Marked:
    """A model's answers to rows that have a label, and the columns that slice those rows."""

    answers: Answers
    slice_columns: dict[str, slices.Kept]

    @classmethod
    def join(cls, parts: Sequence["Marked"]) -> "Marked":
        return cls(
            parts[0].answers.join([part.answers for part in parts]),
            {
                name: slices.join([part.slice_columns[name] for part in parts])
                for name in parts[0].slice_columns
            },
        )


@dataclasses.dataclass
class ScoringPass(abc.ABC, Generic[Summary]):
    split: StoredSplit
    scorer: Scorer
    slice_sources: Mapping[str, str]
    """For each column that is sliced by, its name in the examples."""

    @property
    @abc.abstractmethod
    def width(self) -> int:
        """How many numbers are held for each row of a batch."""

    @property
    def other_columns(self) -> Collection[str]:
        """What `summarise` reads, besides the model's inputs, the label and the slice columns."""
        return ()

    @abc.abstractmethod
    def summarise(self, shard: str, batches: Iterator[tuple[Columns, Scores]]) -> Summary | None:
        """Runs on a worker. None for a shard that is empty."""

    def run(self, scratch: str, pipeline: beam.Pipeline) -> list[Summary]:
        # Workers in this process then use this very pass, and leave its models loaded.
        (shared := Shared()).acquire(lambda: self)
        work = functools.partial(_score_shard, shared, self)
        found = beam_jobs.run_each(pipeline, "Score", work, self.split.shards, scratch)
        return [summary for summary in found if summary is not None]

    def batches(self, shard: str) -> Iterator[tuple[Columns, Scores]]:
        wanted = {*self.scorer.manifest.tensors, *self.split.label_columns}
        wanted |= {*self.slice_sources.values(), *self.other_columns}
        for columns in self.split.read(shard, wanted, self.width):
            yield columns, self.scorer.score(columns)

    def mark(
        self, labels: Labels, columns: Columns, scores: Scores, rows: Rows | slice = _ALL
    ) -> Marked:
        """`scores` are those of the batch's `rows`."""
        answers = labels.mark(scores, self.split.actual(columns)[rows], self.scorer.manifest)
        sources = set(self.slice_sources.values())
        return Marked(answers, {name: slices.keep(columns[name][rows]) for name in sources})

    def tabulate(
        self,
        slicing: Slicing,
        labels: Labels,
        marked: Marked,
        served: Answers | None = None,
        fair: slices.Mask | None = None,
    ) -> SliceTable:
        columns = {
            name: (marked.slice_columns[source], self.split.types.get(source))
            for name, source in self.slice_sources.items()
        }
        return slices.tabulate(slicing, columns, marked.answers, served, labels, fair)


def _score_shard(shared: Shared, own: ScoringPass[Summary], shard: str) -> Summary | None:
    # Each thread of a worker gets a copy of the pass. All use one, so a model loads only once.
    common: ScoringPass[Summary] = shared.acquire(lambda: own)
    return common.summarise(shard, common.batches(shard))
