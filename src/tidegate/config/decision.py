"""The settings that turn probabilities into a label: `costs`, a threshold and class weights."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Final

from pydantic import BeforeValidator, model_validator
from typing_extensions import Self

from tidegate.config import expression
from tidegate.config.section import Section
from tidegate.config.train import Train

DECISION_KEYS: Final = frozenset({"threshold", "class_weights"})
"""Of `train`. The Decider applies them, so a change to them trains nothing."""


def _number_or_expression(cost: Any) -> float | str:
    if isinstance(cost, bool) or not isinstance(cost, str | int | float) or cost == "":
        raise ValueError("give a number, or arithmetic on columns such as 0.75 * credit")
    if isinstance(cost, str) and expression.columns(cost):
        return cost
    try:
        value = expression.evaluate(cost, float, float) if isinstance(cost, str) else float(cost)
    except ArithmeticError:
        value = math.nan
    if not (isinstance(value, float) and 0 <= value < 1e38):
        raise ValueError(
            f"{cost} is no cost. Give what the mistake loses beside the right decision, 0 or more"
        )
    return value


Cost = Annotated[float | str, BeforeValidator(_number_or_expression)]


class Costs(Section):
    false_positive: Cost
    """What is lost by naming the positive class wrongly: a number, or arithmetic on columns."""
    false_negative: Cost
    """What is lost by missing the positive class, such as `0.75 * credit`."""

    @model_validator(mode="before")
    @classmethod
    def _gives_both(cls, given: Any) -> Any:
        if isinstance(given, dict) and len(given) < 2:
            lacking = " and ".join(name for name in cls.model_fields if name not in given)
            raise ValueError(
                f"give {lacking} too, as in {{false_positive: 600, false_negative: 0.75 * credit}}"
            )
        return given

    @model_validator(mode="after")
    def _can_decide(self) -> Self:
        if self.false_positive == self.false_negative == 0:
            raise ValueError("both are 0, so they decide nothing. Give what each mistake loses")
        return self

    @property
    def columns(self) -> dict[str, str]:
        """Those that they read, each with its type."""
        texts = (cost for _, cost in self if isinstance(cost, str))
        return {name: kind for t in texts for name, kind in expression.column_types(t).items()}

    def require_columns_suit(self, types: Mapping[str, str], roles: Mapping[str, Any]) -> None:
        """Raises ValueError, for a validator. `types` are those of the features' columns."""
        for name, wanted in self.columns.items():
            if role := next((role for role, column in roles.items() if column == name), None):
                raise ValueError(
                    f'costs: "{name}" is data.{role}, which the model is not sent. '
                    "Name another column."
                )
            if types.get(name, wanted) != wanted:
                raise ValueError(
                    f'costs: they read "{name}" as a {wanted}, and the features as a '
                    f"{types[name]}. A column has one type, so change one of them."
                )


class Decision(Section):
    """All that the Decider reads of a config."""

    train: Train = Train()
    """Only `DECISION_KEYS`."""
    costs: Costs | None = None
