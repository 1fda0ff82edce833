import pytest
from pydantic import ValidationError

from tests.modules.toy import toy
from tidegate.config import Train
from tidegate.errors import InputError
from tidegate.modules.estimator import plan


# The task has 256 rows, and by default 5 epochs in batches of 32.
@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({}, 40),
        ({"epochs": 3, "batch_size": 100}, 8),
        ({"max_steps": 1000}, 1000),
        ({"epochs": 2, "max_steps": 1000}, 16),
        ({"epochs": 2, "max_steps": 7}, 7),
        ({"epochs": None}, 40),
        ({"epochs": 0}, 0),
    ],
)
def test_the_number_of_steps(settings, steps):
    assert plan.for_task(toy(**settings)).steps == steps


def test_the_user_comes_before_the_model_and_the_model_before_the_trainer():
    settings = plan.for_task(toy(batch_size=8)).settings
    assert (settings.batch_size, settings.learning_rate, settings.optimizer) == (8, 0.02, "adam")


def test_a_batch_is_rounded_up_to_divide_among_devices():
    planned = plan.for_task(toy(batch_size=32), replicas=3)
    assert planned.batch_size == 33
    assert planned.warnings == ("train.batch_size is 33, to divide among 3 devices.",)


def test_settings_that_do_nothing_are_named():
    assert plan.for_task(toy(momentum=0.5, decay_at=(1,), schedule="cosine")).warnings == (
        "train.momentum is ignored, since train.optimizer is adam.",
        "train.decay_at is ignored, since train.schedule is cosine.",
    )


def test_class_weights_are_put_in_the_order_of_the_classes():
    assert toy(class_weights={"yes": 4}).head.rule.class_weights == (1, 4)
    with pytest.raises(InputError, match=r'"Yes" is not a class\. Did you mean "yes"'):
        toy(class_weights={"Yes": 4}).head  # noqa: B018


def test_a_threshold_needs_a_positive_class():
    with pytest.raises(InputError, match=r"data\.positive"):
        plan.for_task(toy(threshold=0.3))


@pytest.mark.parametrize(
    "settings", [{"decay_at": [8, 5]}, {"threshold": 1}, {"threshold": "best"}, {"l2": -1}]
)
def test_senseless_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        Train(**settings)
