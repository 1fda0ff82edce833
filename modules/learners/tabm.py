"""Fits the `tabm` ensemble of networks, with the Estimator."""

import dataclasses

from tidegate.modules.learners import Fitted, Fitting, estimator
from tidegate.modules.tables.tabm.task import TabmTask
from tidegate.modules.tables.task import TableTask


def fit(fitting: Fitting) -> Fitted:
    return estimator.fit(_of_members(fitting))


def follow(fitting: Fitting) -> None:
    estimator.follow(_of_members(fitting))


def _of_members(fitting: Fitting) -> Fitting:
    assert isinstance(fitting.task, TableTask)
    return dataclasses.replace(fitting, task=TabmTask.of(fitting.task))
