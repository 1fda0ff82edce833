"""The data check for rows that a version is to score, in `predict` and `monitor`."""

import dataclasses
import os
from collections.abc import Mapping

import numpy as np

from tidegate import files
from tidegate.checks import column_faults, drift
from tidegate.checks.history import DataHistory
from tidegate.columns import COLUMN_TYPES
from tidegate.columns.profiles import NumberProfile, Outline, Profile, Statistics, profiles
from tidegate.columns.values import Values
from tidegate.config import Drift
from tidegate.records.dataset import Column, Dataset
from tidegate.records.findings import SERVED, Findings
from tidegate.records.manifest import STATISTICS_FILE, Manifest, folder_with

# Fewer rows may all be missing or alike by chance.
_LEAST_ROWS = 10


def check_input(
    served: str,
    found: Mapping[str, Profile],
    settings: Drift,
    history: str | None = None,
    label: str | None = None,
) -> Findings:
    """The `problems` are the broken columns. Drift is never one, and neither is the label.

    `served` is the version's folder, and `history` that of the `DataHistory`.
    """
    if not (trained := _training_profiles(served)):
        return Findings()
    now = _comparable(trained, found, label)
    dataset = _as_dataset(Manifest.load(served), now, label or "")
    earlier = DataHistory.read_or_empty(history)
    usual = earlier.limits(max((profile.rows for profile in now.values()), default=1))
    shifts = drift.measure(dataset, {SERVED: (trained, now)}, settings, usual)

    faults = _faults(dataset, trained, now, settings, earlier)
    return Findings(
        problems=tuple(faults.values()),
        shifts_warn=True,
        compared_with_service=True,
        columns=tuple(
            drift.of_column(column, now[column.name], shifts, faults, dataset, settings)
            for column in dataset.described_columns
            if column.name in now
        ),
    )


def broken_columns(
    served: str,
    found: Mapping[str, Profile],
    settings: Drift,
    history: str | None,
    label: str | None,
) -> dict[str, str]:
    """The problems of `check_input`, by column. Its tests of drift would load slowly."""
    trained = _training_profiles(served)
    now = _comparable(trained, found, label)
    dataset = _as_dataset(Manifest.load(served), now, label or "")
    return _faults(dataset, trained, now, settings, DataHistory.read_or_empty(history))


def _comparable(
    trained: Mapping[str, Profile], found: Mapping[str, Profile], label: str | None
) -> dict[str, Profile]:
    now = {name: found[name] for name in trained if name in found and found[name].rows}
    if label in now and (labels := now.pop(label)).present:
        now[label] = dataclasses.replace(labels, rows=labels.present)
    return now


def _faults(
    dataset: Dataset,
    trained: Mapping[str, Profile],
    now: Mapping[str, Profile],
    settings: Drift,
    earlier: DataHistory,
) -> dict[str, str]:
    faults = {}
    for column in dataset.columns:
        name = column.name
        if now[name].rows >= _LEAST_ROWS and settings.threshold(name):
            exempt = bool(drift.exemption(trained[name], dataset, settings))
            known = _history_of_version(trained[name].outline(), earlier.column(name))
            if fault := column_faults.input_fault(column, now[name].outline(), known, exempt):
                faults[name] = fault
    return faults


def usual_values(served: str, size: int, random: np.random.Generator) -> dict[str, Values]:
    """For each column, made-up values like those of the version's training data."""
    trained, drawn = _training_profiles(served), {}
    for column in (each for each in Manifest.load(served).columns if each.name in trained):
        past, column_type = trained[column.name].outline(), COLUMN_TYPES[column.type]
        values = column_type.usual_values(past, size, random)
        is_present = random.random(size) * past.rows < past.present
        drawn[column.name] = np.where(is_present, values, column_type.missing)
    return drawn


def _training_profiles(served: str) -> dict[str, Profile]:
    path = os.path.join(folder_with(served, STATISTICS_FILE), STATISTICS_FILE)
    return profiles(Statistics.FromString(files.read(path))) if files.is_file(path) else {}


def _as_dataset(manifest: Manifest, found: Mapping[str, Profile], label: str) -> Dataset:
    """A manifest lists no columns for images, whose size and format are checked."""
    listed = {column.name: column for column in manifest.columns}
    described = (
        listed.get(name)
        or Column(name=name, type="number" if isinstance(profile, NumberProfile) else "category")
        for name, profile in found.items()
        if name != label
    )
    return Dataset(
        kind=manifest.kind, task=manifest.task, label=label, columns=tuple(described), counts={}
    )


def _history_of_version(trained: Outline, history: list[Outline]) -> list[Outline]:
    """A change that was accepted after a version was trained is still a fault to that version."""
    return history if trained in history else [trained]
