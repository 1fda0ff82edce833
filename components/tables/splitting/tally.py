"""Until its last users have moved."""

from tidegate.components.tables.splitting.counting import Ingestion
from tidegate.components.tables.splitting.counting import count_part as count
from tidegate.moved.splits import pieces

__all__ = ["Ingestion", "count", "pieces"]
