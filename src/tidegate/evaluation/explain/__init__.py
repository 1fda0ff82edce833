"""Explanations of a model's predictions. They use only its export, and so suit any learner."""


class CannotExplainError(Exception):
    """Its message completes "Nothing could be measured, because "."""
