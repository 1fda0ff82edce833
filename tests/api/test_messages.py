"""What the API says names its own arguments."""

import ast
import inspect
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tidegate
from tidegate.api.messages import reworded
from tidegate.pipeline import flags
from tidegate.pipeline.result import MonitorResult, Predictions, Remark, Result
from tidegate.records.findings import DataRejected, Findings
from tidegate.wording import quote

TOP = Path(__file__).parents[2]
FUNCTIONS = {
    name: set(inspect.signature(each).parameters)
    for name in tidegate.__all__
    if inspect.isfunction(each := getattr(tidegate, name))
}
# No call of the API leads here, or the flags are another program's.
ELSEWHERE = (
    *("pipeline/cli/", "pipeline/kubeflow/", "pipeline/serve/", "pipeline/summaries.py"),
    *("pipeline/flags.py", "src/tidegate/config/cloud.py"),
)
NEVER_SHOWN = (
    "--verbatim",  # Of a CSV, and the API writes none.
    *("--sdk_location", "--no_save_main_session", "--experiments", "--VALUE"),  # For Beam.
    "`tidegate VALUE`",  # Who holds the lock.
)


def texts(node):
    """Each string in the code, with VALUE for whatever is put into it."""
    match node:
        case ast.Expr(value=ast.Constant()):  # A docstring.
            pass
        case ast.Constant(value=str(text)):
            yield text
        case ast.JoinedStr(values=parts):
            yield "".join(p.value if isinstance(p, ast.Constant) else "VALUE" for p in parts)
            for part in parts:
                yield from texts(part) if isinstance(part, ast.FormattedValue) else ()
        case _:
            for child in ast.iter_child_nodes(node):
                yield from texts(child)


def faults(message):
    """What the API would show wrongly of it."""
    for text, python in flags.split(message):
        if not python:
            left = re.findall(r"`tidegate \w+`|(?<![\w-])--\w[\w-]*|\b(?:DATA|INPUT)\b", text)
            left += re.findall(rf"(?<!`)tidegate (?:{'|'.join(FUNCTIONS)})\b", text)
            yield from (each for each in left if each not in (*NEVER_SHOWN, "`tidegate clean`"))
            continue
        function, arguments = re.fullmatch(r"(?:tidegate\.(\w+)\()?(.*?)\)?", python).groups()
        if "--" in arguments:
            yield python
            continue
        call = ast.parse(f"f({arguments.replace('…', '...')})", mode="eval").body
        named = [each.arg for each in call.keywords]
        named += [each.id for each in call.args if isinstance(each, ast.Name)]
        known = FUNCTIONS[function] if function else set().union(*FUNCTIONS.values())
        yield from set(named) - known - {"VALUE"}
        # A word or a comma of the sentence must not be taken for a value.
        yield from re.findall(r'\w+,"', python)
        yield from set(re.findall(r'="([a-z]+)"', python)) - {"regression"}


def test_no_message_in_the_code_would_be_shown_wrongly():
    paths = [
        p
        for top in ("pipeline", "components", "modules", "src")
        for p in TOP.glob(f"{top}/**/*.py")
    ]
    wrong, spelt = [], 0
    for path in sorted({path.resolve() for path in paths}):
        if (name := str(path.relative_to(TOP))).startswith(ELSEWHERE):
            continue
        for text in texts(ast.parse(path.read_text())):
            text = f"{text}: " if text in ("DATA", "INPUT") else text  # It heads a message.
            wrong += [(name, text, fault) for fault in faults(text)]
            spelt += flags.in_python(text) != text
    assert wrong == [], "Reword the message, or enter its flag in pipeline/flags.py."
    assert spelt > 50


@pytest.mark.parametrize(
    "message",
    [
        "Pass --fast.",
        'Pass "--strict".',
        "Give --time instead.",
        "Give --set KEY=VALUE, or --label.",
        "Then run tidegate rollback.",
        "Try `tidegate runs --force`.",
        "Try `tidegate run --verbose`.",
        "See that INPUT is whole.",
    ],
)
def test_such_a_message_would_be_noticed(message):
    assert list(faults(message))


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("If so, pass --skip-comparison.", "If so, pass `skip_comparison=True`."),
        ("It passed, and --no-push holds it.", "It passed, and `push=False` holds it."),
        ("Give the --root that you ran with.", "Give the `root` that you ran with."),
        ('--split-by: a.csv has no column "--label".', 'split_by: a.csv has no column "--label".'),
        ("INPUT: there is no file /a/--out.", "data: there is no file /a/--out."),
        ("--label.csv, line 3: it is short.", "--label.csv, line 3: it is short."),
        ("Set DATA in the environment.", "Set DATA in the environment."),
        ("Only `tidegate rollback --to` can.", "Only `tidegate.rollback(to=…)` can."),
        ("Run `tidegate init my a.csv`.", 'Run `tidegate.init("my a.csv")`.'),
        ("Try `tidegate promote CONFIG 7`.", "Try `tidegate.promote(config, 7)`."),
        (
            "Try `tidegate monitor CONFIG INPUT --version 2`.",
            "Try `tidegate.monitor(config, data, version=2)`.",
        ),
        ("It stays until `tidegate clean`.", "It stays until `tidegate clean`."),
        ("Set it (init --image 'a b').", 'Set it (`tidegate.init(image="a b")`).'),
        ("Give --set related.a.by=COLUMN.", 'Give `overrides={"related.a.by": "COLUMN"}`.'),
        (
            "Add --entity a --entity b --time week --forecast N. Or add --task regression.",
            'Add `entity=["a", "b"], time="week", forecast=N`. Or add `task="regression"`.',
        ),
    ],
)
def test_flags_become_arguments(message, expected):
    assert flags.in_python(message) == expected == flags.in_python(expected)


WORDS = ["--label", "--strict", "--accept", "INPUT", "`tidegate run`", "a", "é", " ", ".", "'", ")"]
NAMES = st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map("".join)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(NAMES, min_size=2, max_size=3, unique=True))
def test_the_names_of_columns_stay_as_they_are(names):
    problems = tuple(f"Column {quote(name)} has moved." for name in names)
    by_name = tuple(word for name in names for word in ("--accept", name))
    findings = Findings(problems=problems, accept_with=(by_name, ("--accept-data-changes",)))
    message = str(DataRejected(findings))
    assert shlex.join(by_name) in message

    *lines, advice = flags.in_python(message).splitlines()
    listed = re.search(r"with `accept=(.*)` or `accept_data_changes=True`\.$", advice)[1]
    assert (tuple(lines), ast.literal_eval(listed)) == (problems, names)


def test_each_kind_of_result_is_reworded_but_not_the_words_of_an_own_step_or_a_fault():
    said, meant = "Pass --strict.", "Pass `strict=True`."
    remark = Remark(step="Audit", summary=said, refuses=True)
    result = Result(status="refused", reasons=(said, remark.sentence), remarks=(remark,))
    assert reworded(result).reasons == (meant, remark.sentence)
    assert reworded([result.model_dump(mode="json")])[0]["reasons"] == [meant, remark.sentence]
    fault = "OSError: git has no --force."
    failed = reworded(MonitorResult(status="failed", reasons=(fault,), warnings=(said,)))
    assert (type(failed), failed.reasons, failed.warnings) == (MonitorResult, (fault,), (meant,))
    assert reworded(Predictions(1, (), (said,))).warnings == (meant,)


def test_the_errors_and_warnings_of_real_calls_name_arguments(tmp_path):
    frame = pd.DataFrame(
        {"x": [n * 7 % 200 / 3 for n in range(200)], "--label": ["no", "yes"] * 100}
    )
    with pytest.warns(tidegate.DataWarning) as warned:
        config = tidegate.init(frame)
    (took,) = (str(each.message) for each in warned if "Took" in str(each.message))
    assert took.startswith('Took "--label" as') and "`tidegate.init(label=…)`" in took
    with pytest.raises(tidegate.InputError, match=r"`tidegate.run\(\)`, or give the `root` that"):
        tidegate.runs(config, root=tmp_path)
    with pytest.raises(tidegate.InputError, match=r"Write one with `tidegate.init\(data\)`"):
        tidegate.run(tmp_path / "none.yaml")
