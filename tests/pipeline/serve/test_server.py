"""Real exports behind a real server. Each version's probability at x = 0 tells which it is."""

import asyncio
import base64
import contextlib
import json
import shutil
import socket
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import tensorflow as tf
from scipy.special import expit, logit

from tests.evaluation.gate.exports import export, yes_if
from tests.integration.harness import tidegate
from tests.pipeline.report.browser import chromium
from tests.pipeline.serve.running import ask, server
from tidegate.errors import InputError
from tidegate.pipeline.serve import routes
from tidegate.pipeline.serve.protocol import RequestError
from tidegate.pipeline.serve.version import LoadedVersion, VersionWatcher
from tidegate.records.explanation import Background
from tidegate.releases import smoke_test
from tidegate.releases.serving import Serving
from tidegate.scoring import Scorer, length

MODEL = "/v1/models/job"
ROW = {"c0": 0, "c1": "0", "c2": "any"}


def push(serving, bias):
    def logits(raw):
        code = tf.strings.to_number(tf.where(tf.equal(raw["code"], ""), "0", raw["code"]))
        return yes_if(raw["x"] + code + bias)

    types = {"x": "number", "code": "category", "town": "category"}
    draft = export(f"{serving.folder}.{bias}", types, ("no", "yes"), logits)
    Background(columns={"x": (None, 2.5), "code": (None,), "town": ("<b>Ås",)}).save(draft)
    return publish(serving, draft)


def publish(serving, draft):
    """These formulas have no answer for the smoke test's blank row."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(smoke_test, "check", lambda _: None)
        return serving.publish(draft)


def as_examples(serialized):
    packed = {"b64": base64.b64encode(serialized).decode()}
    return {"signature_name": "examples", "instances": [packed]}


def with_town(town):
    example = tf.train.Example()
    example.features.feature["town"].bytes_list.value.append(town)
    return example.SerializeToString()


def bias_of(answer):
    return round(logit(answer["predictions"][0]["probabilities"][1]))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    (root / "job.yaml").write_text("data: {train: x.csv, label: y}")
    push(Serving(f"{root}/serving"), 0)
    return root


@pytest.fixture(scope="module")
def port(root):
    with server(root / "job.yaml", root, "--max-request-mb", 1) as port:
        yield port


def test_status_and_metadata(port):
    state = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    for path in (MODEL, f"{MODEL}/versions/1"):
        assert ask(port, path) == (200, {"model_version_status": [{"version": "1", **state}]})
        _, found = ask(port, f"{path}/metadata")
        x = found["metadata"]["signature_def"]["signature_def"]["serving_default"]["inputs"]["c0"]
        assert found["model_spec"] == {"name": "job", "signature_name": "", "version": "1"}
        assert x["dtype"] == "DT_FLOAT" and x["tensor_shape"]["dim"][0]["size"] == "-1"


def test_each_form_and_signature_gives_the_models_answer(port):
    xs = [n / 1000 - 2.5 for n in range(5000)]  # More than one batch.
    columns = {"c0": xs, "c1": ["1"] * len(xs), "c2": [""] * len(xs)}
    outputs = ask(port, f"{MODEL}:predict", {"inputs": columns})[1]["outputs"]
    assert [yes for _, yes in outputs["probabilities"]] == pytest.approx(
        [expit(x + 1) for x in xs], abs=1e-6
    )

    example = tf.train.Example()
    example.features.feature["x"].float_list.value.append(-1)
    packed = {"b64": base64.b64encode(example.SerializeToString()).decode()}
    expected = {"label": "no", "probabilities": pytest.approx([expit(1), expit(-1)])}
    for body in (
        {"instances": [ROW | {"c0": -1}]},
        {"signature_name": "examples", "instances": [packed]},
    ):
        assert ask(port, f"{MODEL}/versions/1:predict", body) == (200, {"predictions": [expected]})


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        (f"{MODEL}:predict", {"instances": [ROW | {"c0": None}]}, 400, "instances[0].c0: null"),
        (
            f"{MODEL}:predict",
            {"instances": [*[ROW] * 4099, ROW | {"c1": "ten"}, ROW]},
            400,
            "instances[4099].c1: the model cannot read this. StringToNumberOp",
        ),
        *(
            (f"{MODEL}:predict", body, 400, message)
            for body, message in [
                (as_examples(b"\xff\xfe\x80"), "this is not a serialized tf.Example"),
                (as_examples(with_town(b"\xc5s")), "this is not UTF-8"),
                ({"instances": [ROW, ROW | {"c1": {"b64": "/w=="}}]}, "[1].c1: this is not UTF-8"),
            ]
        ),
        pytest.param(f"{MODEL}:predict", b" " * (2 << 20), 413, "--max-request-mb", id="large"),
        (f"{MODEL}:predict", [b" " * (1 << 19)] * 4, 413, "--max-request-mb"),
        (f"{MODEL}:predict", {"signature_name": "examples", "inputs": [""] * 100_001}, 413, "most"),
        ("/v1/models/other:predict", {"instances": [ROW]}, 404, 'only the model "job"'),
        (f"{MODEL}/versions/9", None, 404, "Only version 1"),
        ("/", None, 404, "open /docs"),
    ],
)
def test_a_refusal_says_why(port, path, body, status, message):
    code, answer = ask(port, path, body)
    assert code == status and message in answer["error"] and "\n" not in answer["error"]


@pytest.mark.slow
def test_a_request_that_stalls_is_dropped(port):
    head = f"POST {MODEL}:predict HTTP/1.1\r\nHost: a\r\nContent-Length: "
    answers = {
        "": b"",
        head: b"",
        f"{head}900000\r\n\r\n{' ' * 800_000}": b"HTTP/1.1 408",
        f"{head}9000000\r\n\r\n": b"HTTP/1.1 413",
    }
    with contextlib.ExitStack() as stack:
        clients = [
            stack.enter_context(socket.create_connection(("127.0.0.1", port), 300)) for _ in answers
        ]
        for client, sent in zip(clients, answers, strict=True):
            client.sendall(sent.encode())
        assert ask(port, f"{MODEL}:predict", {"instances": [ROW]})[0] == 200
        clients[-1].sendall(b"more of a refused body")
        assert [client.makefile("rb").read()[:12] for client in clients] == list(answers.values())


def test_a_body_that_only_trickles_is_given_up(monkeypatch):
    async def trickle():
        return await asyncio.sleep(0.01, {"type": "http.request", "body": b" ", "more_body": True})

    monkeypatch.setattr(routes, "STALL_SECONDS", 0.1)
    with pytest.raises(RequestError, match="stalled"):
        asyncio.run(routes.received(trickle, 1 << 20))


@pytest.mark.parametrize(
    ("milliseconds", "milliseconds_a_row", "rows", "on_the_loop"),
    [
        (1, 0, [1, 1, 4, 1], [False, True, True, True]),
        (50, 0, [1, 1, 30, 1], [False] * 4),
        (0, 2, [1, 2, 30, 1, 1], [False, True, False, False, True]),
    ],
    ids=["a quick model", "a slow one", "one that is slow by the row"],
)
def test_only_quick_requests_are_scored_on_the_event_loop(
    root, milliseconds, milliseconds_a_row, rows, on_the_loop
):
    clock, scored_on, run = [0], [], Scorer.run

    def timed(scorer, signature, inputs):
        clock[0] += (milliseconds + milliseconds_a_row * length(inputs)) / 1000
        scored_on.append(threading.current_thread())
        return run(scorer, signature, inputs)

    version = LoadedVersion(1, Serving(f"{root}/serving").path(1))
    with (
        mock.patch.object(Scorer, "run", timed),
        mock.patch("time.thread_time", lambda: clock[0]),
        ThreadPoolExecutor(1) as workers,
    ):
        for size in rows:
            body = json.dumps({"signature_name": "examples", "instances": [""] * size}).encode()
            answer = asyncio.run(routes._answer(version, body, workers))
            assert len(json.loads(answer)["predictions"]) == size
    assert [each is threading.current_thread() for each in scored_on] == on_the_loop


def test_the_examples_of_the_openapi_document_work(port):
    ((path, route), *_) = ask(port, "/openapi.json")[1]["paths"].items()
    examples = route["post"]["requestBody"]["content"]["application/json"]["examples"]
    assert examples["By row"]["value"] == {"instances": [{"c0": 0, "c1": "", "c2": ""}]}
    assert [ask(port, path, each["value"])[0] for each in examples.values()] == [200, 200]


@pytest.mark.slow
def test_the_page_sends_its_example_and_asks_no_other_host(port):
    with chromium() as browser:
        browser.call("/timeouts", implicit=100_000)
        browser.call("/url", url=f"http://127.0.0.1:{port}/docs")
        for selector in ("button.execute", ".live-responses-table .microlight"):
            browser.call("/element", using="css selector", value=selector)
            browser.evaluate("document.querySelector(arguments[0]).click()", selector)
        # The example is a blank row, to which the formula gives even odds.
        shown = json.loads(browser.texts(".live-responses-table .microlight")[0])
        assert shown == {"predictions": [{"label": "no", "probabilities": [0.5, 0.5]}]}
        names = browser.evaluate("performance.getEntriesByType('resource').map(e => e.name)")
        assert all(name.startswith(f"http://127.0.0.1:{port}/") for name in names)


@pytest.mark.slow
def test_no_request_fails_through_a_push_and_a_rollback(root, tmp_path):
    serving, deadline = Serving(f"{tmp_path}/serving"), time.monotonic() + 200
    changes = threading.Semaphore(0)

    def client(port):
        seen = []
        while len(seen) < 3 and time.monotonic() < deadline:
            status, answer = ask(port, f"{MODEL}:predict", {"instances": [ROW]})
            if seen[-1:] != [latest := bias_of(answer) if status == 200 else answer]:
                seen.append(latest)
                changes.release()
        return seen

    push(serving, 0)
    with server(root / "job.yaml", tmp_path) as port, ThreadPoolExecutor(16) as pool:
        clients = [pool.submit(client, port) for _ in range(16)]
        assert all(changes.acquire(timeout=100) for _ in clients)
        push(serving, 3)
        assert all(changes.acquire(timeout=100) for _ in clients)
        with serving.draft(serving.path(1)) as draft:
            publish(serving, draft)
    assert [each.result() for each in clients] == [[0, 3, 0]] * 16


def test_a_version_takes_over_only_when_whole_and_frees_the_last(tmp_path):
    serving, elsewhere, told = Serving(f"{tmp_path}/serving"), Serving(f"{tmp_path}/a/b"), []
    watcher = VersionWatcher(serving, push(serving, 0), told.append)
    first, whole = weakref.ref(watcher.version), elsewhere.path(push(elsewhere, 1))
    (arriving := tmp_path / "serving/2").mkdir()

    def look():
        watcher.poll()
        return watcher.version.number

    shutil.copy(f"{whole}/saved_model.pb", arriving)
    assert look() == look() == 1
    shutil.copytree(whole, arriving, dirs_exist_ok=True)
    (arriving / "saved_model.pb").write_text("{")
    assert look() == 1
    with pytest.raises(InputError, match="Version 2 cannot be served"):
        VersionWatcher(serving, 2, told.append)
    shutil.copytree(whole, arriving, dirs_exist_ok=True)
    assert look() == look() == 2 and first() is None
    assert len(told) == 3 and "no readable manifest" in told[0] and "saved_model.pb" in told[1]

    shutil.rmtree(serving.folder)
    assert look() == 2
    assert (push(serving, -1), push(serving, -2), look()) == (1, 2, 2)
    assert bias_of(watcher.version.example_response) == -2


def test_an_image_goes_in_base64_and_a_broken_one_is_named(tmp_path):
    def logits(raw):
        def mean(content):
            return tf.reduce_mean(tf.cast(tf.io.decode_jpeg(content, 1), tf.float32))

        return yes_if(tf.map_fn(mean, raw["image"], fn_output_signature=tf.float32) - 100)

    version = LoadedVersion(
        1, export(tmp_path / "1", {"image": "category"}, ("no", "yes"), logits, "images")
    )
    assert version.example_response["predictions"][0]["label"] == "yes"
    with pytest.raises(RequestError, match=r"instances\[17\]\.image: the model cannot read"):
        version.predict(json.dumps({"instances": [version.example["image"]] * 17 + ["x"]}).encode())
    with pytest.raises(RequestError, match="neither UTF-8 nor a serialized"):
        version.predict(json.dumps(as_examples(b"\xff\xfe\x80")).encode())


def test_a_port_in_use_and_an_empty_root_are_refused(root, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = "--root", root, "--port", taken.getsockname()[1]
        assert (
            "another --host or --port"
            in tidegate("serve", root / "job.yaml", *flags, expect=2).stderr
        )
    assert (
        "Nothing is in service" in tidegate("serve", "census", "--root", tmp_path, expect=2).stderr
    )
