"""Until its last users have moved."""

from tidegate.components.tables.splitting.cut import spread

__all__ = ["spread"]
