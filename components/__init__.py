"""The TFX components. Each says what goes in and what comes out, and calls plain functions."""
