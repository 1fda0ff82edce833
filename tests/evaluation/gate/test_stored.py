import json

from tidegate.records.evaluation import Evaluation

RELEASED = {
    "passed": True,
    "metrics": {"accuracy": 0.9},
    "incumbent": {"accuracy": 0.8},
    "incumbent_curves": {"roc": [[0, 0], [1, 1]], "calibration": []},
    "classes": [
        {"name": "a", "size": 9, "precision": 1, "recall": 1, "f1": 1, "incumbent_recall": 0.5}
    ],
}


def test_stored_keys_and_attributes_keep_the_released_name_of_the_served_model():
    evaluation = Evaluation.model_validate_json(json.dumps(RELEASED))
    assert evaluation.served == evaluation.incumbent == {"accuracy": 0.8}
    assert evaluation.classes[0].served_recall == evaluation.classes[0].incumbent_recall == 0.5
    assert json.loads(evaluation.model_dump_json(exclude_unset=True)) == RELEASED
