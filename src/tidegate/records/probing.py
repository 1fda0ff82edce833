"""What `auto` chose for images, and what it noticed in them on the way."""

from typing import ClassVar

from tidegate.records.base import Record, Value


class Candidate(Value):
    """One model that was weighed."""

    name: str
    """In words: "resnet18, 3 depths"."""
    loss: float
    """On held-out images, after calibration."""
    score: float
    """The same images' `Probe.metric`."""
    gigaflops: float
    """Of one image."""
    penalty: float | None = None
    """None for a network that was fine-tuned, whose figures are of the validation split alone."""
    chosen: bool = False


class Probe(Value):
    candidates: tuple[Candidate, ...]
    metric: str
    held_out: str
    """In words: "400 images, each left out in turn"."""
    milliseconds: float
    """Of processor time for one image, as the chosen backbones took on the training machine."""
    megabytes: float
    """Of the chosen model's weights."""

    @property
    def chosen(self) -> Candidate:
        return next(each for each in self.candidates if each.chosen)

    @property
    def cost(self) -> str:
        return (
            f"{self.chosen.gigaflops:.1f} GFLOP, about {self.milliseconds:,.0f} ms of one core, "
            f"with {self.megabytes:,.0f} MB of weights"
        )

    def in_words(self) -> str:
        widest = max(len(each.name) for each in self.candidates)
        lines = [
            f"{each.name:<{widest}}  loss {each.loss:.4f}  {self.metric} {each.score:.4g}"
            for each in self.candidates
        ]
        gist = f"chose {self.chosen.name}, by {self.held_out}"
        return "\n".join([gist, *lines, f"To serve, an image costs {self.cost}."])


class Shown(Value):
    file: str
    split: str
    thumbnail: str
    """A JPEG in base64."""


class Suspect(Value):
    """A training image whose label a model that had not seen it finds hard to believe."""

    image: Shown
    given: str
    predicted: str


class Review(Record):
    """Saved in the `model_run` artifact."""

    FILE: ClassVar[str] = "review.json"

    suspects: tuple[Suspect, ...] = ()
    """The first few, the least believable first."""
    suspect_files: tuple[str, ...] = ()
    """All of them, in the same order."""
    near_copies: tuple[tuple[Shown, Shown], ...] = ()
    """The first few: an eval image, and the one like it that was learnt from."""
    near_copy_files: tuple[tuple[str, str], ...] = ()
    """All such pairs."""

    @property
    def suspect_count(self) -> int:
        return len(self.suspect_files)

    @property
    def near_copy_count(self) -> int:
        return len(self.near_copy_files)
