"""`data.max_age`: a job whose source has stopped must not look like one with nothing to do."""

import datetime

from tidegate import files
from tidegate.components.tables import reader
from tidegate.components.tables.splitting import cut, window
from tidegate.config import Config
from tidegate.config.data import seconds_in
from tidegate.config.features import columns
from tidegate.errors import InputError
from tidegate.wording import quote

_DAY = 86_400


def too_old(config: Config, now: datetime.datetime | None = None) -> str | None:
    """Why the run must stop, if it must."""
    data, now = config.data, now or datetime.datetime.now()
    if data.max_age is None:
        return None
    column = window.split_date(data, columns(config.features)) if data.label else None
    if column is None and data.query:
        raise InputError(
            "data.max_age: a query's rows have no file whose age would tell theirs.\n"
            "Name their date in data.split_by, or remove the setting."
        )
    if column is None:
        paths = [path for source in data.sources for path in files.expand(source)]
        written = datetime.datetime.fromtimestamp(max(map(files.modified, paths)))
        age, newest = now - written, f"the newest file was written on {written:%Y-%m-%d at %H:%M}"
    else:
        # Without the label: rows that wait for theirs show that the source is alive.
        ends = (window.newest_in(data, column, None, path) for path in reader.paths(data.sources))
        if (end := max((end for end in ends if end is not None), default=None)) is None:
            return f"{data.place}: {quote(column.name)} has no date to judge data.max_age by."
        # A date without a time stands for the whole of its day.
        age = now - cut.moment(end) - datetime.timedelta(days=end % _DAY == 0)
        newest = f"the newest date in {quote(column.name)} is {cut.spell_date(end)}"
    if age.total_seconds() <= seconds_in(data.max_age):
        return None
    return (
        f"{data.place}: the data is too old: {newest}, and data.max_age is {data.max_age}. "
        "Check the job that exports it, or raise the limit."
    )
