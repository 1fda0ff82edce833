"""What a model predicts. Each value of `data.task` is one `Target`, in a package of its name."""

from typing import Final

from tidegate.records.dataset import Dataset, Task
from tidegate.records.manifest import Manifest
from tidegate.targets.base import Target
from tidegate.targets.classification import Classification
from tidegate.targets.forecast import Forecast
from tidegate.targets.regression import Regression

TARGETS: Final[dict[Task, Target]] = {each.task: each for each in (Classification(), Regression())}
_FORECAST = Forecast()


def target_of(record: Manifest | Dataset) -> Target:
    return _FORECAST if record.forecast else TARGETS[record.task]
