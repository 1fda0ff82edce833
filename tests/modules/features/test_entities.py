"""What repeats in the snapshots of a few entities stays out of a model."""

import numpy as np
import pytest

from tests.modules.features.test_analysis import sample
from tests.modules.features.test_terms import bag, matrix
from tests.modules.learners.made import table_task, trained, with_model
from tidegate.config import Config
from tidegate.modules.features import analysis
from tidegate.modules.learners.task import load_rows
from tidegate.modules.learners.text import TextInputs
from tidegate.modules.transform import Settings
from tidegate.records.dataset import ENTITY
from tidegate.records.encoding import Slot

PEOPLE = list(range(40)) * 10
NAMES = ["Ada" if n < 4 else "Bob" if n < 9 else "Cy" for n in PEOPLE]
TABLE = {
    ENTITY: [n / 40 for n in PEOPLE],
    "name": NAMES,
    "own name": NAMES,
    "pay": [1000.0 + n * n for n in PEOPLE],
    "note": NAMES,
    "own note": NAMES,
    "y": ["a" if n % 3 else "b" for n in PEOPLE],
}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    features = {"name": "category", "own name": "category", "pay": "number"}
    features |= {"note": "text", "own note": "text"}
    copied, folder = ("name", "pay", "note"), tmp_path_factory.mktemp("people")
    return table_task(folder, TABLE, features, by_entity=copied, crosses=[["name", "pay"]])


def test_a_copied_category_needs_five_entities(task):
    sizes = {slot.name: len(slot.vocabulary) for slot in task.transform_encoding.slots}
    assert (sizes["name"], sizes["own name"]) == (2, 3)


@pytest.mark.parametrize(("by_entity", "shown"), [(False, 40), (True, 0)])
def test_a_copied_number_is_no_knot(by_entity, shown):
    pay = np.random.default_rng(0).choice(1_000_000, 40, replace=False)
    rows = sample(np.repeat(pay, 10), 100)
    slot = Slot(name="pay", kind="number", by_entity=by_entity)
    found, _ = analysis.fit(rows._replace(entities=rows.numbers), [slot])
    assert np.isin(pay, found.knots[0]).sum() == shown


def test_a_copied_term_needs_five_entities(task):
    known = TextInputs(load_rows(task)[0]).vocabulary.terms

    def is_known(word, place):
        return set(bag(matrix([word], [word]), 2 * place)) <= set(known)

    assert [is_known("Ada", 0), is_known("Bob", 0), is_known("Ada", 1)] == [False, True, True]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["auto", "linear"])
def test_a_model_of_copied_text_is_trained(task, tmp_path, model):
    scorer = trained(with_model(task, name=model, effort="quick"), tmp_path, epochs=1).scorer
    sent = {name: np.array(TABLE[name][:3]) for name in task.inputs()}
    assert np.isfinite(scorer.score(sent).probabilities).all()


@pytest.mark.parametrize(
    ("question", "copied"),
    [
        ({"horizon": "7d"}, {"shops: owner", "sales: latest till", "towns: mayor"}),
        ({"forecast": 2}, {"shops: owner", "sales: latest till"}),
    ],
)
def test_the_rows_own_columns_and_counts_are_counted_by_row(question, copied):
    aggregates = {"count()": ["7d"], "last(till)": ["all"]}
    config = Config(
        name="job",
        data={"train": "a.csv", "label": "y", "entity": "shop", "time": "at", **question},
        related={
            "shops": {"source": "b.csv", "features": {"owner": "category"}},
            "sales": {"source": "c.csv", "time": "at", "aggregates": aggregates},
            "towns": {"source": "d.csv", "by": ["town"], "features": {"mayor": "category"}},
        },
        features={"shop": "category"},
    )
    config = Config.model_validate(config.as_dict() | {"features": config.with_made_features()})
    assert set(Settings.of(config).by_entity) == copied
