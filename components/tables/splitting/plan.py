"""Until its last users have moved."""

from tidegate.components.tables.splitting.bad_rows import too_many as too_many_bad_rows
from tidegate.components.tables.splitting.split_plan import decide

__all__ = ["decide", "too_many_bad_rows"]
