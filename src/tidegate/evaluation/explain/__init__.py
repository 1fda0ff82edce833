"""What a model's answers rest on. Only its export is asked, so all of this suits any learner."""


class CannotExplainError(Exception):
    """Its message completes "Nothing could be measured, because "."""
