"""From a DataFrame of orders to a served model of churn, and the weeks after it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import tidegate
from tests.dataset.history import logs
from tests.integration import harness
from tidegate.records.encoding import Encoding
from tidegate.records.manifest import Manifest
from tidegate.scoring import Scorer

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tidegate.DataWarning")]

ORDERS = logs.orders(customers=400, days=260)
TODAY = pd.Timestamp("2024-08-12")
PAST = ORDERS[ORDERS["at"] < TODAY]
PEOPLE = pd.DataFrame({"customer": range(400), "plan": ["a", "b"] * 200})
PEOPLE["town"] = [f"Hamlet{n // 2}" if n < 60 else f"City{n % 3}" for n in range(400)]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The config's path, the root, and the first run's result."""
    folder = tmp_path_factory.mktemp("churn")
    question = {"entity": "customer", "time": "at", "predict": "count() == 0", "horizon": "14d"}
    config, quick = folder / "job.yaml", {"model.effort": "quick"}
    tidegate.init(PAST, **question, related={"people": PEOPLE}, overrides=quick, out=config)
    return config, folder / "root", harness.run(config, folder / "root")


@pytest.fixture(scope="module")
def scores(job):
    config, root, _ = job
    return tidegate.predict(config, PAST, root=root, related={"people": PEOPLE}, explain=1)


def test_it_finds_who_will_stay_away_as_well_as_the_gate_said(job, scores):
    ahead = ORDERS[ORDERS["at"].between(TODAY, TODAY + pd.Timedelta("14d"))]
    active = PAST[PAST["at"] >= TODAY - pd.Timedelta("42d")]
    assert sorted(scores.customer) == sorted(set(active.customer))
    auc = roc_auc_score(~scores.customer.isin(ahead.customer), scores.probability_true)
    assert auc > 0.72 and job[2]["metrics"]["auc"] == pytest.approx(auc, abs=0.06)
    assert scores.reason_1.str.startswith("events: ").mean() > 0.9


def test_a_client_gets_the_same_answers_from_the_features(job, scores):
    config, root, result = job
    inputs = tidegate.features(config, ORDERS, root=root, at=TODAY.date()).set_index("customer")
    assert list(inputs) == [column.name for column in Manifest.load(result["export"]).columns]
    sent = {name: column.loc[scores.customer].to_numpy() for name, column in inputs.items()}
    answers = Scorer(result["export"]).score(sent).probabilities[:, 1]
    np.testing.assert_allclose(answers, scores.probability_true, atol=1e-5)


def test_the_export_holds_no_joined_value_of_under_five_entities(job):
    encoding = Encoding.load(str(Path(job[2]["export"], "assets")))
    sizes = {slot.name: len(slot.vocabulary) for slot in encoding.slots}
    assert (sizes["people: town"], sizes["people: plan"]) == (3, 2)


def test_the_monitor_makes_its_own_labels(job, tmp_path):
    config, root, _ = job
    ORDERS.to_csv(later := tmp_path / "orders.csv", index=False)
    found = harness.forked("monitor", config, later, "--root", root, "--json").json
    assert found["status"] in ("healthy", "drifted") and found["metrics"]["auc"] > 0.72


def test_a_cut_table_stops_a_run_and_a_stale_one_stops_predict(job, tmp_path):
    config, root, _ = job
    PEOPLE[:250].to_csv(cut := tmp_path / "people.csv", index=False)
    result = harness.run(config, root, sets=[f"related.people.source={cut}"], expect=2)
    assert "people looks cut short: 250 rows, where earlier runs had 400" in result["reasons"][0]
    with pytest.raises(tidegate.InputError, match=r"(?s)events looks stale.*--accept events"):
        tidegate.predict(config, PAST, root=root, at="2024-08-19")
    assert len(tidegate.predict(config, PAST, root=root, at="2024-08-19", accept="events"))
