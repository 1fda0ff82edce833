"""Which version a command is to score with."""

from tidegate.errors import InputError
from tidegate.pipeline.workspace.root import Root
from tidegate.records.base import DamagedError


def chosen(root: Root, asked: int | None = None) -> int:
    """By default the one in service. Raises unless it is there, and whole."""
    serving = root.serving
    if not (versions := serving.versions()):
        raise InputError(
            f"Nothing is in service in {root.path}. "
            "Push a model with `tidegate run`, or give the --root that you ran with."
        )
    if asked is None or asked == versions[-1]:
        serving.require_whole()
        return versions[-1]
    if asked not in versions:
        kept = ", ".join(map(str, versions))
        raise InputError(f"There is no version {asked}. Versions kept: {kept}.")
    if path := serving.damaged_file(asked):
        raise DamagedError(
            f"Version {asked} cannot be used: {path} is damaged or missing.\n"
            "Restore that file, or choose another --version."
        )
    return asked
