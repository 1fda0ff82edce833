"""The interface between the Trainer and the two kinds of data.

A learner owns the fitting, and the head owns the loss and the outputs.
A `Task` owns what differs between tables and images: reading, the network, and the way from
what a client sends to what the network reads. Every method is called in graph mode.
"""

import abc
import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt
import tensorflow as tf
import tensorflow_transform as tft

from tidegate.config import Model, Train
from tidegate.records.dataset import Dataset, Split
from tidegate.records.encoding import Encoding
from tidegate.targets import target_of
from tidegate.targets.graph import Head

Features = dict[str, tf.Tensor]

# A float32 weight per example, among the features where the data has one.
WEIGHT = "weight"


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """How one input pipeline is to read a split."""

    split: Split
    batch_size: int
    training: bool
    """Shuffled, augmented and endless. Otherwise every example once, the last batch short."""
    seed: int = 0
    worker: int = 0
    workers: int = 1


@dataclasses.dataclass
class Task(abc.ABC):
    examples: str
    """The folder that ExampleGen wrote."""
    dataset: Dataset
    transform: tft.TFTransformOutput
    model: Model
    train: Train
    """As the user wrote it, before `defaults` fill the gaps."""
    scratch: str
    """A folder for caches. It outlives an interrupted run, and is removed after a whole one."""
    measured_on: Dataset | None = dataclasses.field(default=None, kw_only=True)
    """In a refit, the dataset as it was first split."""

    @functools.cached_property
    def classes(self) -> tuple[str, ...]:
        """The classes in output order. A refit has those of the measured model."""
        if self.dataset.classes or not target_of(self.dataset).has_classes:
            return self.dataset.classes or ()
        return tuple(sorted(self.sizing_dataset.counts["train"], key=_natural))

    @functools.cached_property
    def head(self) -> Head:
        return target_of(self.dataset).head(self.dataset, self.train, self.classes)

    @functools.cached_property
    def encoding(self) -> Encoding:
        """What the packed features of a table mean. Other data has none."""
        return Encoding(slots=())

    @property
    def is_heavy(self) -> bool:
        """Whether examples are large, and so are the networks that read them."""
        return self.dataset.has_images

    def is_light(self, batch_size: int) -> bool:
        """Whether the network is known to be too small for several threads to share a step."""
        return False

    @property
    def model_name(self) -> str:
        assert self.model.name, "The config's defaults are filled in before a step runs."
        return self.model.name

    @property
    def sizing_dataset(self) -> Dataset:
        """The dataset whose size decides the default settings. A refit keeps the original's."""
        return self.measured_on or self.dataset

    def records(self, *splits: Split) -> tf.data.Dataset:
        """The serialized examples in their stored order, which ExampleGen has shuffled."""
        shards = [shard for split in splits for shard in self.dataset.shards(self.examples, split)]
        return tf.data.TFRecordDataset(tf.constant(shards, tf.string))

    @abc.abstractmethod
    def defaults(self) -> Train:
        """The training settings that suit this model and this much data."""

    @abc.abstractmethod
    def read(self, options: ReadOptions) -> tf.data.Dataset:
        """Batches of (features, encoded labels), without the examples of unknown classes."""

    @abc.abstractmethod
    def inputs(self) -> Mapping[str, tf.DType]:
        """What a client sends: each raw column, or `image`, as tf.float32 or tf.string."""

    @abc.abstractmethod
    def serve(self, raw: Features) -> Features:
        """From a `[None]` tensor for each of `inputs` (NaN or "" if missing) to features."""

    def prepare(self, features: Features) -> Features | tf.Tensor:
        """The network's input, computed on the device. A user's own model receives this too."""
        return {name: tensor for name, tensor in features.items() if name != WEIGHT}

    @abc.abstractmethod
    def inference(self, inputs: Features | tf.Tensor, classes: int, training: bool) -> tf.Tensor:
        """Logits of shape `[batch, classes]`. A regression has one column, which is standardised.

        The Trainer collects the updates and losses of every Keras layer that is called here,
        and sets the precision policy beforehand.
        """

    def initial_value(self, variable: tf.Variable) -> npt.NDArray[np.float32] | None:
        """A pretrained value. It is fed to the variable, so that no graph file holds a copy."""
        return None

    def inherits(self, variable: tf.Variable) -> bool:
        """Whether a warm start may replace a variable's initial value."""
        return True

    def penalised(self, variable: tf.Variable) -> bool:
        """Whether `train.l2` applies to a variable."""
        return "kernel" in variable.name

    def row_names(self) -> Mapping[str, Sequence[str]]:
        """For variables indexed by a vocabulary (by part of their name), what each row means.

        A warm start matches rows by these names, because ids move between runs.
        """
        return {}

    def canned(self) -> tf.estimator.Estimator | None:
        """A canned Estimator whose `model_fn` takes the place of `inference` and the optimizer."""
        return None

    def weights_digest(self) -> str | None:
        """Identifies the pretrained weights, if there are any."""
        return None

    def pinned_weights(self) -> tuple[str, ...]:
        """The repositories of the pretrained weights, each as `owner/name@commit`."""
        return ()

    def warnings(self) -> list[str]:
        """Sentences for the user, such as which of their settings this model ignores."""
        return []


def _natural(name: str) -> tuple[list[str | int], str]:
    """Orders "2" before "10"."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
