import pytest

from tidegate.pipeline import summaries
from tidegate.pipeline.display import Terminal
from tidegate.pipeline.result import Outputs, Result


@pytest.mark.parametrize(
    ("file", "offered"), [("events.out.tfevents.1.host", True), ("training.json", False)]
)
def test_tensorboard_is_offered_only_where_it_has_curves(tmp_path, capfd, file, offered):
    (tmp_path / file).touch()
    outputs = Outputs(model_run=str(tmp_path))
    summaries.show_result(Terminal(), Result(status="unchanged", version=1), outputs, "")
    assert ("tensorboard" in capfd.readouterr().out) == offered
