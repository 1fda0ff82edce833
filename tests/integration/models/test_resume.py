"""A run that is killed while it trains, and the warm start that follows a week later."""

import re
import subprocess
import time

import pytest

from tests.integration.harness import forked_command, run
from tests.integration.small_job import write_job
from tidegate.modules.estimator.checkpoints import CheckpointHistory
from tidegate.records.training import Training

pytestmark = pytest.mark.slow

SETTINGS = ["train.epochs=null", "train.max_steps=1500", "train.checkpoint_steps=100"]


def newest_training(root):
    records = root.glob(f"artifacts/Trainer/model_run/*/{Training.FILE}")
    return Training.load(str(max(records, key=lambda path: int(path.parent.name)).parent))


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resume")
    config, root = write_job(folder), folder / "root"
    command = forked_command("run", config, "--root", root, sets=SETTINGS)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while not any(root.glob(f"artifacts/Trainer/resume/*/*/{CheckpointHistory.FILE}")):
            assert process.poll() is None, "The run ended before its first checkpoint."
            time.sleep(0.1)
        process.kill()
        process.communicate()  # Until the fork is gone too.
    return config, root, run(config, root, sets=SETTINGS), newest_training(root)


def test_a_killed_run_goes_on_from_its_checkpoint_to_the_planned_step(resumed):
    _, root, result, training = resumed
    assert (result["status"], result["version"]) == ("pushed", 1)
    assert 0 < training.first_step < training.last_step == training.planned_steps == 1500
    assert [step for step, _ in training.curves["validation/loss"]] == [*range(100, 1501, 100)]
    assert not any(root.glob("artifacts/Trainer/resume/*"))


def test_a_warm_start_begins_at_the_loss_of_the_version_in_service(resumed):
    config, root, _, old = resumed
    # New regions move the ids of the old ones. The label does not depend on them.
    table = config.with_name("train.csv")
    lines = table.read_text().splitlines(keepends=True)
    for number in range(1, 61):
        lines[number] = re.sub("north|south", f"isle{number % 4}", lines[number])
    table.write_text("".join(lines))
    settings = ["train.warm_start=true", "train.max_steps=1", "train.learning_rate=1e-9"]
    run(
        config,
        root,
        "--no-push",
        "--accept-data-changes",
        sets=[*settings, "gate.max_regression=1"],
    )
    (_, loss), *_ = newest_training(root).curves["validation/loss"]
    assert loss == pytest.approx(dict(old.curves["validation/loss"])[old.exported_step], abs=0.01)
    assert loss < 0.55
