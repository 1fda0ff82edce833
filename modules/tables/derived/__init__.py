"""Features that are computed from columns: by an expression, or by the user's own function."""
