"""What the report shows of a column that has been checked."""

from collections.abc import Collection, Mapping, Sequence

from tidegate.components.data_checks import column_types, drift
from tidegate.components.statistics.profiles import Profile
from tidegate.config import Drift
from tidegate.records.dataset import Column, Dataset
from tidegate.records.findings import ColumnFindings, Shift


def of_column(
    column: Column,
    profile: Profile,
    shifts: Mapping[str, Sequence[Shift]],
    stopped: Collection[str | None],
    dataset: Dataset,
    settings: Drift,
) -> ColumnFindings:
    roles = {dataset.label: "label", dataset.weight: "weight"}
    return ColumnFindings.model_validate(
        {
            "name": column.name,
            "type": column.type,
            "role": roles.get(column.name, "feature"),
            "rows": profile.rows,
            "missing": profile.missing,
            "exempt": drift.exemption(profile, dataset, settings),
            "shifts": shifts.get(column.name, ()),
            "stopped": column.name in stopped,
            **column_types.of(column.type).figures(profile),
        }
    )
