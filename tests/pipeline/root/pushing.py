"""Releases of folders that only look like models."""

from tidegate import files
from tidegate.config import Config
from tidegate.pipeline.result import Result
from tidegate.pipeline.root import digests
from tidegate.records.dataset import Column
from tidegate.records.manifest import Manifest, Origin
from tidegate.releases.release import ReleaseRequest, release

CONFIG = Config.model_validate({"name": "job", "data": {"train": "x.csv", "label": "y"}})
ORIGIN = Origin(model_files=digests.of_model_files(CONFIG), code="code")


def load(export):
    """Stands in for the C loader, which takes a second. The slow tests use the real one."""
    from tidegate.releases.smoke_test import BrokenExportError

    Manifest.load(export)
    if files.read(f"{export}/saved_model.pb") == b"broken":
        raise BrokenExportError("It does not load.")


def train(root, weights, data=None, columns=(), **request):
    """Begins a run, and returns its entry and the arguments for its release."""
    entry = root.history.begin("run", data_digest=data or weights)
    steps = {"examples": "ExampleGen", "statistics": "StatisticsGen", "model": "Trainer"}
    outputs = {key: f"artifacts/{step}/{key}/{entry.number}" for key, step in steps.items()}
    examples, statistics, model = (root / folder for folder in outputs.values())
    files.write(f"{examples}/shard", "examples")
    files.write(f"{statistics}/stats.pb", "statistics")
    files.write(f"{model}/saved_model.pb", weights)
    read = [Column(name=name, type="number") for name in columns]
    Manifest(kind="table", classes=("a", "b"), columns=read, tensors={}).save(model)
    usual = {"config": CONFIG.as_dict(), "origin": ORIGIN, "schema_path": root.schema}
    asked = ReleaseRequest(
        serving=root.serving.folder,
        run=entry.number,
        data_digest=entry.data_digest,
        **usual | request,
    )
    entry = root.history.save(entry.model_copy(update={"outputs": outputs}))
    return entry, (asked, model, f"{statistics}/stats.pb", root.serving.current())


def push(root, weights, **options):
    """What a run does from its Trainer on, if the gate passes the model."""
    with root.for_writing("run"):
        entry, arguments = train(root, weights, **options)
        outcome = release(*arguments)
        result = Result(status=outcome.status, version=root.serving.current())
        root.history.save(entry.model_copy(update={"result": result, "fingerprint": weights}))
        files.write(f"{root.run_folder(entry.number)}/report.html", weights)
    return outcome


def served(root):
    version = root.serving.current()
    return version, files.read(f"{root.serving.path(version)}/saved_model.pb").decode()
