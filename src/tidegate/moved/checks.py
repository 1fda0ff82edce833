"""Released classes of the data check, whose field `service` is now `served`."""

from typing import Any

from tidegate.components.data_checks import check, schema_check


class _Service:
    def __init__(self, *arguments: Any, **named: Any) -> None:
        renamed = {"served" if key == "service" else key: value for key, value in named.items()}
        super().__init__(*arguments, **renamed)

    service = property(lambda self: self.served)


class Evidence(_Service, check.Evidence):
    pass


class Sample(_Service, schema_check.TodaysData):
    pass
