"""The Trainer's tasks for images."""

import dataclasses
import functools
import math
import os
from collections.abc import Mapping

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate import hashing, wording
from tidegate.config import Train
from tidegate.config.model import PRETRAINED
from tidegate.errors import InputError
from tidegate.modules.images import networks, pixels, weights
from tidegate.modules.images.feeding import FeatureSource, ImageSource, for_network
from tidegate.modules.task import WEIGHT, Features, ReadOptions, Task
from tidegate.records.dataset import IMAGE

# The feature that holds a frozen body's cached output. Only training reads it.
_BODY_OUTPUT = "body_output"
# A square of 224 from a shorter side of 256, which leaves a random crop room to move.
AUGMENTED_SHARE = 0.875
# Decoded images are large, so the export holds only this many at once.
_DECODED_AT_ONCE = 8
_AUTO_SIZE = 224
# The `train` settings that auto always and never reads. The others apply only to fine-tuning.
_ALWAYS_READ = {"class_weights", "threshold", "seed", "device", "loss"}
_NEVER_READ = {"warm_start", "refit", "export_latest"}


class ImageTask(Task):
    @functools.cached_property
    def classes(self) -> tuple[str, ...]:
        classes = super().classes
        if self.train.epochs != 0:
            return classes
        if self._weights is None:
            raise InputError(
                f"train.epochs is 0, but {self.model_name} cannot start from model.weights.\n"
                f"Set model.name to {' or '.join(PRETRAINED)}, or train for an epoch."
            )
        if len(classes) != self._weights.classes:
            raise InputError(
                f"train.epochs: 0 keeps the head of {self._weights.reference}, which has "
                f"{self._weights.classes:,} classes, but this job has {len(classes):,}.\n"
                "Set model.classes to a file that lists the weights' classes in their order, or "
                "train a new head for at least 1 epoch."
            )
        return classes

    @functools.cached_property
    def view(self) -> pixels.View:
        if self._weights is None:
            size = self.model.image_size or self._network.image_size
            return pixels.View(size, AUGMENTED_SHARE if self.augments else 1.0)
        config = self._weights.preprocessing
        size = self.model.image_size or config.input_size[1]
        return pixels.View(size, config.crop_pct, config.interpolation, config.mean, config.std)

    @property
    def training_view(self) -> pixels.View:
        return self.view

    def defaults(self) -> Train:
        if self._frozen:
            return _head_recipe(self.dataset.size("train"))
        if self._weights and self._weights.transformer:
            # At a ResNet's rate, a transformer forgets what it had learnt.
            return _FINE_TUNING.model_copy(update={"learning_rate": 2e-5, "clip_norm": 1.0})
        return _FINE_TUNING if self._weights else self._network.recipe

    def read(self, options: ReadOptions) -> tf.data.Dataset:
        source = ImageSource(
            shards=self.dataset.shards(self.examples, options.split),
            count=self.dataset.size(options.split),
            classes=self.classes,
            view=self.training_view if options.training else self.view,
            augment=self.augments,
            flip=self.model.flip,
            weight=self.dataset.weight,
            standardised=getattr(self.head, "standardised", tf.identity),
        )
        if self._weights is None or not self._frozen:
            return source.batches(options)
        path = os.path.join(self.scratch, f"features-{options.split}")
        width = self._weights.shape_of(self.model_name).features
        features = FeatureSource(source, self._network.body, width, self._weights, path)
        return features.batches(options).map(_named)

    def inputs(self) -> Mapping[str, tf.DType]:
        return {IMAGE: tf.string}

    def serve(self, raw: Features) -> Features:
        squares = tf.map_fn(
            lambda encoded: self.view.centre(pixels.decode(encoded)),
            raw[IMAGE],
            parallel_iterations=_DECODED_AT_ONCE,
            fn_output_signature=tf.TensorSpec([self.view.size, self.view.size, 3], tf.uint8),
            name="decode",
        )
        return {IMAGE: squares}

    def prepare(self, features: Features) -> Features | tf.Tensor:
        if _BODY_OUTPUT in features:
            return features
        with tf.name_scope("standardise"):
            return for_network(self.view, features)

    def inference(self, inputs: Features | tf.Tensor, classes: int, training: bool) -> tf.Tensor:
        body = self._network.body
        if isinstance(inputs, Mapping):
            features = inputs[_BODY_OUTPUT]
            if training:
                # Never run, but the export needs the body's variables in the checkpoint.
                networks.frozen(body, tf.zeros([0, self.view.size, self.view.size, 3]))
        else:
            features = body(inputs, training)
        dropout = self._network.dropout if self.model.dropout is None else self.model.dropout
        # The gradients of a random head would undo what a pretrained body has learnt.
        return networks.head(features, classes, training, dropout, from_zero=bool(self._weights))

    def initial_value(self, variable: tf.Variable) -> npt.NDArray[np.float32] | None:
        name = networks.pretrained_name(variable)
        if self._weights is None or name is None:
            return None
        is_new = name.startswith(f"{weights.HEAD}.") and self.train.epochs != 0
        return None if is_new else networks.pretrained_value(self._weights, variable)

    def inherits(self, variable: tf.Variable) -> bool:
        """A frozen body stays the pretrained one, whose features the head is trained on."""
        return variable.trainable or not self._frozen

    def penalised(self, variable: tf.Variable) -> bool:
        """Convolution kernels; or, where those are frozen, the head's."""
        return "kernel" in variable.name and (self._frozen or variable.shape.rank == 4)

    def weights_digest(self) -> str | None:
        return self._weights.digest if self._weights else None

    def pinned_weights(self) -> tuple[str, ...]:
        return (self._weights.pinned,) if self._weights and self._weights.pinned else ()

    def warnings(self) -> list[str]:
        reasons = {
            "effort": "it is for auto",
            "weights": self.model.weights
            and not self._weights
            and f"{self.model_name} starts from random weights",
            "freeze": not self._weights and "there are no pretrained weights to keep",
            "augment": self._frozen and "a frozen body sees each image once",
            "flip": not self.augments and "augmentation is off",
            "batch_norm": "it is for a table's model",
            "dropout": self.model.own_code and "your own model sets its own",
        }
        warnings = [
            f"model.{key} is ignored: {reason}."
            for key, reason in reasons.items()
            if reason and key in self.model.model_fields_set
        ]
        if self._weights and not self._weights.preprocessing.model_fields_set:
            warnings.append(
                f"No JSON file gives the preprocessing of {self._weights.reference}, "
                "so ImageNet's usual one is assumed."
            )
        return warnings

    @functools.cached_property
    def _weights(self) -> weights.Weights | None:
        return weights.for_model(self.model)

    @property
    def _network(self) -> networks.Network:
        """The user's own model takes the small network's settings."""
        network = networks.NETWORKS["cnn" if self.model.own_code else self.model_name]
        if self._weights and (shape := self._weights.transformer):
            return dataclasses.replace(network, body=functools.partial(networks.vit, shape))
        return network

    @property
    def _frozen(self) -> bool:
        return self._weights is not None and self.model.freeze is not False

    @property
    def augments(self) -> bool:
        wanted = self._network.augment if self.model.augment is None else self.model.augment
        return wanted and not self._frozen


@dataclasses.dataclass
class AutoTask(ImageTask):
    """Every candidate of `auto` gets the same square crop. auto/probe.py fits it."""

    def __post_init__(self) -> None:
        if self.train.epochs == 0:
            raise InputError(
                "train.epochs is 0, but auto has a head to train.\n"
                f"Set model.name to {' or '.join(PRETRAINED)}, or remove train.epochs."
            )
        self._given = self.train.model_fields_set
        # There is nothing to refit: it already trains on the validation images, and never on eval
        # images.
        self.train = self.train.model_copy(update={"refit": False})

    @functools.cached_property
    def portfolio(self) -> list[weights.Weights]:
        return weights.weights_of(self.model)

    @functools.cached_property
    def view(self) -> pixels.View:
        return pixels.View(self.model.image_size or _AUTO_SIZE, interpolation="bicubic")

    def weights_digest(self) -> str:
        return hashing.of_text(*(each.digest for each in self.portfolio))

    def pinned_weights(self) -> tuple[str, ...]:
        return tuple(each.pinned for each in self.portfolio if each.pinned)

    def warnings(self) -> list[str]:
        """None yet: which settings count depends on whether it fine-tunes."""
        return []

    def ignored(self, fine_tuned: bool) -> list[str]:
        """A warning of the settings that had no effect."""
        train = self._given & _NEVER_READ if fine_tuned else self._given - _ALWAYS_READ
        model = self.model.model_fields_set & (
            set() if fine_tuned else {"augment", "flip", "dropout"}
        )
        keys = [*(f"model.{key}" for key in sorted(model)), *(f"train.{k}" for k in sorted(train))]
        return [f"The model auto ignored {wording.some(keys, 20, str)}."] if keys else []


def _named(batch: tf.Tensor, labels: tf.Tensor, *weight: tf.Tensor) -> tuple[Features, tf.Tensor]:
    return dict(zip((_BODY_OUTPUT, WEIGHT), (batch, *weight), strict=False)), labels


_FINE_TUNING = Train(
    epochs=10,
    batch_size=32,
    optimizer="adam",
    learning_rate=3e-4,
    schedule="cosine",
    warmup_epochs=0.5,
)


def _head_recipe(examples: int) -> Train:
    """A step on stored features costs next to nothing, so few images get many epochs."""
    batch_size = 64
    epochs = max(10, math.ceil(1000 * batch_size / examples))
    return Train(
        epochs=epochs,
        batch_size=batch_size,
        optimizer="adam",
        learning_rate=0.01,
        schedule="cosine",
        l2=3e-3,
        # The problem is convex and penalised, so the last step is the surest. A few dozen
        # validation images would rank the earlier checkpoints by chance.
        export="final",
    )
