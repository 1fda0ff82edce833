"""The arguments that every Beam step runs with."""

from tidegate.config import Config


def beam_args(config: Config) -> list[str]:
    # Beam's default runner downloads a binary. Without an image, TFX builds an sdist of itself.
    return ["--runner=FnApiRunner", "--sdk_container_image=unused"]


def check(config: Config, root: str) -> None:
    """Refuses what the chosen runner cannot do. The local one can do everything."""
