"""The parts of the Evaluator: scoring two exports, measuring them, and the verdict."""
