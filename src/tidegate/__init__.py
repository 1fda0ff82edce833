"""tidegate: from a table, events or images to a model or a forecast that is safe to serve.

    config = tidegate.init(frame, label="churn")
    result = tidegate.run(config)
    scores = tidegate.predict(config, new_frame)

`__all__` is the public API.
"""

from typing import TYPE_CHECKING

from tidegate.errors import DataWarning, InputError, RootBusyError
from tidegate.version import VERSION

__version__ = VERSION

__all__ = [
    "Config",
    "DataWarning",
    "FailedError",
    "InputError",
    "MonitorResult",
    "Result",
    "RootBusyError",
    "StoppedError",
    "Survey",
    "check",
    "features",
    "init",
    "monitor",
    "predict",
    "promote",
    "rollback",
    "run",
    "runs",
]

if TYPE_CHECKING:
    from tidegate.api import (
        Config,
        FailedError,
        MonitorResult,
        Result,
        StoppedError,
        Survey,
        check,
        features,
        init,
        monitor,
        predict,
        promote,
        rollback,
        run,
        runs,
    )
else:
    # Every command, pod and Beam worker imports this package, and none of them needs the API.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from tidegate import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
