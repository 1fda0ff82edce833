"""The report's sections that explain a model: importance, effects and attention."""

import dataclasses
import datetime
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from markupsafe import Markup

from tidegate.pipeline.report import charts, formats
from tidegate.pipeline.report.tables import Scale
from tidegate.records.explanation import Effect, Explanation, Importance

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = ("accent", "second", "good", "violet", "teal", "rose", "bad", "ink")


@dataclasses.dataclass(frozen=True)
class Plot:
    """A line for numbers and dates. Names from the data are drawn by the page, a row for each."""

    effect: Effect
    colours: dict[str, str]
    scale: Scale
    svg: Markup | None

    def spell(self, value: float) -> str:
        largest = max(abs(self.scale.low), abs(self.scale.high))
        return (formats.signed if self.effect.axis == "words" else formats.score)(value, largest)


@dataclasses.dataclass(frozen=True)
class Explained:
    record: Explanation
    importance: Importance | None

    @classmethod
    def find(cls, evaluation: str | None) -> "Explained | None":
        if not (evaluation and (record := Explanation.find(evaluation))):
            return None
        return cls(record, Importance.find(evaluation))

    @property
    def sections(self) -> list[tuple[str, str]]:
        """The template and the title of each."""
        wanted = {
            ("importance", "Importance"): self.importance or self.record.problem,
            ("explanation-effects", "Effects"): self.record.effects,
            ("attention", "Attention"): self.record.attention,
        }
        return [section for section, found in wanted.items() if found]

    @property
    def loss_scale(self) -> Scale:
        found = filter(None, (self.importance, self.record.served))
        losses = [loss for each in found for loss in (*each.columns.values(), each.rest) if loss]
        return _spanning([0, *(end for loss in losses for end in loss.interval)])

    @property
    def plots(self) -> list[Plot]:
        """Those of one shape are on one scale, so that a small effect looks small."""
        effects = self.record.effects
        outputs = list(dict.fromkeys(name for each in effects for name in each.answers))
        plots = []
        for number, effect in enumerate(effects):
            coloured = outputs if len(outputs) <= len(_COLOURS) else list(effect.answers)
            colours = {name: _COLOURS[coloured.index(name)] for name in effect.answers}
            shape = _shape(effect)
            alike = _values(each for each in effects if _shape(each) == shape)
            scale = _spanning([0, *alike] if shape == "words" else alike)
            svg = _line(f"effect-{number}", effect, colours, scale) if shape == "line" else None
            plots.append(Plot(effect, colours, scale, svg))
        return plots


def _shape(effect: Effect) -> str:
    if effect.axis not in ("numbers", "dates"):
        return effect.axis
    # Nothing lies between the two values of a flag.
    return "line" if sum(map(bool, effect.points)) > 2 else "values"


def _values(effects: Iterable[Effect]) -> list[float]:
    return [value for effect in effects for line in effect.answers.values() for value in line]


def _spanning(values: Sequence[float]) -> Scale:
    low, high = min(values, default=0), max(values, default=0)
    return Scale(low, high if high > low else low + (abs(low) or 1))


def _line(name: str, effect: Effect, colours: dict[str, str], scale: Scale) -> Markup:
    present = [index for index, point in enumerate(effect.points) if point]
    parse = datetime.date.fromisoformat if effect.axis == "dates" else float
    xs = [parse(effect.points[index]) for index in present]

    def draw(axes: "Axes") -> None:
        for output, line in effect.answers.items():
            ys = [line[index] for index in present]
            axes.plot(xs, ys, color=charts.COLOURS[colours[output]], marker="o")  # type: ignore[arg-type]
        margin = (scale.high - scale.low) / 20
        axes.set_ylim(scale.low - margin, scale.high + margin)
        if effect.axis == "dates":
            _date_ticks(axes)
        else:
            charts.shorten_ticks(axes.xaxis)
        charts.shorten_ticks(axes.yaxis)

    return charts.svg(name, 2.4, draw)


def _date_ticks(axes: "Axes") -> None:
    from matplotlib import dates

    # A placeholder such as 9999-12-31 would put the margin past the calendar's end.
    axes.set_xlim(*axes.dataLim.intervalx)
    axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
