import base64
import html
import io
import re
import subprocess
import sys

import numpy as np
import pytest
import yaml
from PIL import Image

from tests.evaluation.gate.simulated import (
    answers,
    classes_of,
    probabilities,
    regression_answers,
    sliced,
)
from tests.pipeline.report.browser import chromium
from tidegate.config import Config
from tidegate.evaluation.gate import verdict
from tidegate.evaluation.gate.comparison import Served
from tidegate.pipeline import report
from tidegate.pipeline.result import Outputs, Remark, Result
from tidegate.records.dataset import SPLITS, Dataset, Spread
from tidegate.records.evaluation import Mistake, Slice, SliceTable
from tidegate.records.findings import ColumnFindings, Findings, Shift
from tidegate.records.training import Blend, Member, Refit, Training, Trial, Tuning

COLUMN = '<script>alert("column")</script>'
VALUE = '"><img src=x onerror=alert(1)><script>alert(2)</script>'
CLASS = "</style><script>3</script> $x$ 猫"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def write_page(folder, result, config, **outputs):
    page = report.render(result, Outputs(**outputs), config, "d1gest")
    (folder / "report.html").write_text(page, encoding="utf-8")
    return folder / "report.html"


def refused_run(folder, names, kind="table"):
    """Every record that a run can leave, with awkward text wherever the data can put it."""
    config = Config(
        name="job",
        data={"kind": kind, "train": "/a.csv", "eval": VALUE, "label": COLUMN},
        gate={"slices": [{"by": COLUMN, "min_accuracy": 0.9}]},
    )
    actual = np.arange(3000) % len(names)
    classes = classes_of(actual, names, CLASS if len(names) == 2 else None)
    new, old = (answers(classes, actual, probabilities(actual, len(names), s)) for s in (2, 3))
    scores = {"metrics": {"accuracy": 0.5}, "served": {"accuracy": 0.6}, "interval": (0.4, 0.6)}
    weak = Slice(values=(VALUE,), size=99, **scores)
    table = SliceTable(columns=(COLUMN,), slices=(weak,), min_size=30)
    Image.new("RGB", (64, 48), "teal").save(jpeg := io.BytesIO(), "JPEG")
    mistake = Mistake(
        actual=CLASS,
        predicted=names[1],
        confidence=0.99,
        values={COLUMN: VALUE},
        thumbnail=base64.b64encode(jpeg.getvalue()).decode(),
    )
    evaluation = verdict.decide(config.gate, classes, new, Served(old), slices=[table])
    counts = {split: dict.fromkeys(names, size) for size, split in enumerate(SPLITS, 700)}
    dataset = Dataset(kind=kind, label=COLUMN, columns=(), counts=counts)
    curves = {"train/loss": [(1, 0.9), (2, 0.5)], "validation/loss": [(2, 0.6)]}
    for record in (
        evaluation.model_copy(update={"mistakes": (mistake,)}),
        dataset,
        findings(),
        Training(devices="CPU", last_step=2, planned_steps=9, exported_step=2, curves=curves),
    ):
        record.save(str(folder))
    result = Result(
        status="refused",
        run=7,
        version=3,
        metrics=evaluation.metrics,
        examples={split: dataset.size(split) for split in SPLITS},
        seconds={"ExampleGen": 1.5, "Trainer": 4000, "total": 4002},
        reasons=evaluation.reasons,
        warnings=(VALUE,) * 7,
    )
    outputs = dict.fromkeys(Outputs.model_fields, str(folder))
    return write_page(folder, result, config, **outputs), result, evaluation


def findings(**more):
    sizes = {"distance": 0.9, "threshold": 0.1, "p_value": 0, "alarm": True}
    shift = Shift(comparison="service", aspect="values", old="before", new=VALUE, **sizes)
    calm = [
        ColumnFindings(name=f"x{i}", type="number", rows=9, missing=9, histogram=(0, 0))
        for i in range(30)
    ]
    moved = ColumnFindings(
        name=COLUMN, type="category", rows=9, missing=1, top=[(VALUE, 8)], shifts=[shift]
    )
    return Findings(columns=(*calm, moved), compared_with_served=True, **more)


@pytest.fixture(scope="module")
def refused(tmp_path_factory):
    return refused_run(tmp_path_factory.mktemp("refused"), [CLASS, "other"])


def test_the_numbers_are_those_of_the_result(browser, refused):
    page, result, evaluation = refused
    browser.open(page)

    assert browser.texts("h1") == ["Refused by the gate"]
    assert browser.texts(".reason") == list(result.reasons) and len(result.reasons) == 2
    for name, value in result.metrics.items():
        assert browser.texts(f"[data-metric={name}] .candidate") == [f"{value:.4f}"]
        old = evaluation.served[name]
        assert browser.texts(f"[data-metric={name}] .served") == [f"{old:.4f}"]
    assert browser.texts("[data-split]") == [f"{size:,}" for size in result.examples.values()]
    assert browser.texts("[data-step]") == ["1.5 s", "1 h 6 min"]
    cells = [int(text.split()[0].replace(",", "")) for text in browser.texts(".matrix tbody td")]
    assert cells == np.ravel(evaluation.confusion.counts).tolist()
    assert len(browser.texts("div:has(> svg)")) == 4


@pytest.mark.parametrize("width", [1280, 360])
def test_text_stays_text(browser, refused, width):
    browser.open(refused[0], width)

    assert browser.texts("script, img") == []
    shown = {
        "#verdict": (COLUMN, VALUE),
        "#errors": (CLASS,),
        "#thresholds": (CLASS,),
        "#slices": (COLUMN, VALUE, CLASS),
        "#data": (COLUMN, VALUE, CLASS),
        "#mistakes": (COLUMN, VALUE, CLASS),
    }
    for section, names in shown.items():
        (text,) = browser.texts(section)
        assert all(name in text for name in names), section


def tuned_blend(folder):
    """A refitted blend, compared on a third of the eval examples."""
    actual = np.arange(3000) % 2
    classes = classes_of(actual, "ab", "b")
    new, old = (answers(classes, actual, probabilities(actual, 2, s, s)) for s in (2, 1))
    config = Config(name="job", data={"train": "a.csv", "label": "y"}, gate={"metric": "auc"})
    evaluation = verdict.decide(config.gate, classes, new, Served(old, np.arange(3000) < 1000))
    members = [
        Member(name=name, loss=0.3 + i / 100, weight=weight, seconds=2 + i)
        for i, (name, weight) in enumerate(
            {"small trees": 0.75, "deep trees": 0.25, "linear": 0}.items()
        )
    ]
    curves = {
        f"{member.name}/loss": [(n, member.loss + 1 / n) for n in range(5, rounds)]
        for member, rounds in zip(members, (300, 120), strict=False)
    }
    blend = Blend(members=members, loss=0.29, held_out="5 folds of 900 rows", temperature=1.25)
    steps = dict.fromkeys(("last_step", "planned_steps", "exported_step"), 420)
    trials = [
        Trial(settings={"train.learning_rate": 0.1, "model.name": VALUE}, problem=VALUE),
        Trial(settings={"train.learning_rate": 0.01}, score=0.8, seconds=3),
        Trial(settings={"train.learning_rate": 0.003, "model.hidden_units": [8, 4]}, score=0.9),
    ]
    for record in (
        evaluation,
        Training(devices="CPU", curves=curves, blend=blend, **steps),
        Tuning(metric="auc", trials=trials),
        Refit(examples=1200, measured_examples=900, learnt_eval=True, distance=0.02),
    ):
        record.save(str(folder))
    outputs = dict.fromkeys(Outputs.model_fields, str(folder))
    return write_page(folder, Result(status="pushed", version=2), config, **outputs), evaluation


@pytest.mark.parametrize("width", [1280, 360])
def test_a_tuned_and_refitted_blend_shows_its_members_and_trials(browser, tmp_path, width):
    page, evaluation = tuned_blend(tmp_path)
    browser.open(page, width)

    assert "scores are those of the model trained on 900" in browser.texts(".refit")[0]
    members = [row.split() for row in browser.texts(".members tbody tr")]
    assert members[2:] == [["linear", "0.3200", "0%", "4.0", "s"], ["Blend", "0.2900", "9.0", "s"]]
    assert browser.texts("#training .key") == ["small trees", "deep trees"]
    assert browser.texts("#tuning tbody th") == ["3", "2", f"1\n{VALUE}"]
    pasted = yaml.safe_load(browser.texts("#tuning pre")[0])
    assert pasted == {"train": {"learning_rate": 0.003}, "model": {"hidden_units": [8, 4]}}
    assert browser.texts("script, img") == []
    assert "the 1,000 that neither learnt from" in browser.texts("#scores .note")[0]
    change = evaluation.differences["log_loss"].value
    assert browser.texts("[data-metric=log_loss] .toned.good") == [f"−{-change:.4f}"]


def judged_run(folder, dataset, gate, groups, labels, new, old):
    data = {"train": "a.csv", "label": dataset.label, "task": dataset.task}
    config = Config(name="job", data=data, gate=gate)
    tables = sliced(config.gate, groups, labels, new, old)
    evaluation = verdict.decide(config.gate, labels, new, old and Served(old), slices=tables)
    mistakes = tuple(labels.mistake(new, row) for row in np.argsort(-new.severity)[:3])
    evaluation.model_copy(update={"mistakes": mistakes}).save(str(folder))
    dataset.save(str(folder))
    result = Result(status="refused", reasons=evaluation.reasons)
    return write_page(folder, result, config, evaluation=str(folder), examples=str(folder))


def numbers(browser, selector):
    return [float(text.replace(",", "").replace("−", "-")) for text in browser.texts(selector)]


@pytest.mark.parametrize("width", [1280, 360])
def test_slices_show_who_is_selected_and_the_gap_that_refused(browser, tmp_path, width):
    actual = np.arange(3000) % 2
    groups = np.where(np.arange(3000) < 1000, "north", "south")
    chances = probabilities(actual, 2, np.where(groups == "north", 0.5, 3))
    classes, chosen = classes_of(actual, "ab", "b"), chances.argmax(axis=1)
    dataset = Dataset(kind="table", label="y", columns=(), counts={})
    gate = {"slices": [{"by": "region", "max_gap": {"recall": 0.1}}]}
    new = answers(classes, actual, chances)
    browser.open(judged_run(tmp_path, dataset, gate, groups, classes, new, None), width)

    recalls = [chosen[(groups == name) & (actual == 1)].mean() for name in ("north", "south")]
    shares = [chosen[groups == name].mean() for name in ("north", "south")]
    assert numbers(browser, "[data-figure=recall]") == pytest.approx(recalls, abs=5e-5)
    assert numbers(browser, "[data-figure=selected]") == pytest.approx(shares, abs=5e-5)
    assert numbers(browser, "[data-gap].bad") == pytest.approx([np.ptp(recalls)], abs=5e-5)
    (own,) = browser.texts("#thresholds .chief")
    assert f"{chosen.sum():,}" in own and f"{actual[chosen == 1].mean():.4f}" in own


@pytest.mark.parametrize(
    ("scale", "offset", "width"), [(1e5, 0, 1280), (1e-7, 0, 360), (-1e20, 0, 360), (9, 1e6, 1280)]
)
def test_a_regression_is_legible_at_any_scale(browser, tmp_path, scale, offset, width):
    random = np.random.default_rng(0)
    expected = random.lognormal(size=2000)
    actual = expected * random.lognormal(0, 0.2, 2000) * scale + offset
    predicted, reach = expected * scale + offset, abs(expected * scale) / 3
    labels, new = regression_answers(actual, predicted, reach)
    _, old = regression_answers(actual, predicted + reach, reach)
    more = {"counts": {"eval": {"": 2000}}, "spread": Spread.of(actual), "task": "regression"}
    dataset = Dataset(kind="table", label=COLUMN, columns=(), **more)
    groups = np.where(expected > 1, VALUE, "small")
    gate = {"slices": ["size"]}
    browser.open(judged_run(tmp_path, dataset, gate, groups, labels, new, old), width)

    def close(values):
        return pytest.approx(values, rel=0.01, abs=0)

    errors = predicted - actual
    assert numbers(browser, "[data-metric=mae] .candidate") == close([abs(errors).mean()])
    by_slice = [abs(errors[groups == name]).mean() for name in (VALUE, "small")]
    assert numbers(browser, "[data-figure=mae]") == close(by_slice)
    worst = numbers(browser, "#mistakes tbody tr:first-child td:nth-child(-n+2)")
    assert [worst[1] - worst[0]] == close([errors[abs(errors).argmax()]])
    assert len(browser.texts("#residuals div:has(> svg)")) == 3
    assert len(browser.texts(".bands tbody tr")) == 5
    assert (
        browser.texts(":is([data-metric=rmse], [data-metric=mae]) .unit") == [f"in “{COLUMN}”"] * 2
    )
    for section in ("residuals", "slices", "mistakes"):
        assert f"in the units of {COLUMN}" in browser.texts(f"#{section} .note")[0]
    assert browser.texts("[data-metric=rmse] .good") and not browser.texts("#thresholds")
    assert not browser.texts("[data-metric=coverage] .good")
    assert browser.texts("script, img") == []


def test_a_thousand_classes_fold_away_and_thumbnails_show(browser, tmp_path):
    page, *_ = refused_run(tmp_path, [CLASS, *(f"n{i:08d}" for i in range(999))], "images")
    browser.open(page, 360)

    assert browser.evaluate("[...document.images].map(image => image.naturalWidth)") == [64]
    assert len(browser.texts(".matrix tbody tr")) == 12
    height = "document.querySelector('#slices').offsetHeight"
    assert browser.evaluate(height) < 1500
    browser.evaluate("document.querySelector('#slices .more input').click()")
    assert browser.evaluate(height) > 20_000


@pytest.mark.parametrize("status", ["pushed", "held", "unchanged", "stopped", "failed"])
@pytest.mark.parametrize("has_folders", [False, True])
def test_a_run_that_left_no_records_has_a_page(browser, tmp_path, status, has_folders):
    outputs = dict.fromkeys(Outputs.model_fields, str(tmp_path)) if has_folders else {}
    config = Config(name="job", data={"train": "a.csv", "label": "y"})
    result = Result(status=status, reasons=("Line 3:\nmend it.",))
    browser.open(write_page(tmp_path, result, config, **outputs))
    if status == "stopped":
        assert browser.texts(".reason, #next li") == ["Line 3:", "mend it."]
    else:
        assert browser.texts(".reason") == ["Line 3:\nmend it."]
    assert bool(browser.texts("#next")) == (status not in ("pushed", "unchanged"))
    assert browser.texts("h2") == ["Configuration and lineage"]


def test_a_stopped_run_shows_the_column_that_moved_first(browser, tmp_path):
    findings(problems=("It moved.",), schema_change="created").save(str(tmp_path))
    config = Config(name="job", data={"train": "a.csv", "label": "y"})
    browser.open(write_page(tmp_path, Result(status="stopped"), config, anomalies=str(tmp_path)))
    assert browser.texts("#data tbody th")[0] == f"{COLUMN}\nbefore → {VALUE}"
    assert browser.texts(".passed") == []
    assert "an alarm. This run created" in browser.texts("#data .note")[0]


def test_a_warning_about_the_verdict_is_never_folded_away(browser, refused, tmp_path):
    refused[2].model_copy(update={"warnings": ("Not compared.",)}).save(str(tmp_path))
    config = Config(name="job", data={"train": ["/data/a.csv", "/data/b.csv"], "label": "y"})
    result = Result(status="pushed", warnings=(*["/data/a.csv: odd."] * 9, "Not compared."))
    browser.open(write_page(tmp_path, result, config, evaluation=str(tmp_path)))
    assert browser.texts(".warned")[:2] == ["Not compared.", "a.csv: odd."]


def test_a_refusal_by_an_own_step_is_not_put_down_to_the_gate(browser, tmp_path):
    config = Config(name="job", data={"train": "a.csv", "label": "y"})
    remarks = (Remark(step="Audit", summary=VALUE, refuses=True), Remark(step="Quiet"))
    result = Result(status="refused", remarks=remarks, seconds={"Audit": 1})
    browser.open(write_page(tmp_path, result, config))
    assert browser.texts("h1") == ["Refused"]
    assert '"Audit" objects' in browser.texts("#next")[0]
    assert browser.texts("[data-remark]") == [f"Audit refuses the model: {VALUE}"]


def test_a_notebook_shows_the_calls_of_the_api_and_the_file_the_commands(browser, tmp_path):
    config = Config(name="job", data={"train": "a.csv", "label": "y"})
    reason = 'It passed, and --no-push holds "--strict" <code data-python="a">b</code>.'
    result = Result(status="held", run=4, reasons=(reason,))
    browser.open(page := write_page(tmp_path, result, config))
    assert browser.texts("#verdict code") == ["--no-push", "tidegate promote CONFIG 4"]

    frame = result.model_copy(update={"report": str(page)})._repr_html_()
    page.write_text(html.unescape(re.search('srcdoc="([^"]*)"', frame)[1]), encoding="utf-8")
    browser.open(page)
    assert browser.texts("#verdict code") == ["push=False", "tidegate.promote(config, 4)"]
    assert browser.texts(".reason") == [reason.replace("--no-push", "push=False")]


def test_no_password_is_shown(tmp_path):
    data = {"train": "mysql://me:7/hunter2@store/a", "eval": "mysql://store/b?api_key=hunter2"}
    config = Config(name="job", data={**data, "label": "y"}, features={"token": "category"})
    page = write_page(tmp_path, Result(status="failed"), config).read_text(encoding="utf-8")
    assert "hunter2" not in page
    assert "mysql://me:(hidden)@store/a" in page and "token: {type: category}" in page


def test_the_report_needs_no_heavy_library():
    heavy = "{'tensorflow', 'apache_beam', 'sklearn', 'matplotlib'}"
    script = f"import sys, tidegate.pipeline.report; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
