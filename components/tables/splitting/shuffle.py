"""Until its last users have moved."""

from tidegate.components.tables.splitting.spills import gather, spill
from tidegate.components.tables.splitting.spills import plan_shards as shards

__all__ = ["gather", "shards", "spill"]
