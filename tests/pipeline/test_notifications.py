"""Notices, to a real HTTP server and a real SMTP server on loopback."""

import email
import email.policy
import html
import http.server
import json
import logging
import re
import socket
import threading
from base64 import b64decode

import pytest
from aiosmtpd.controller import Controller
from markdown_it import MarkdownIt

from tidegate.config import Config
from tidegate.config.notify import Notify
from tidegate.pipeline import notifications
from tidegate.pipeline.result import Result

REASON = 'Column "<b>né</b> & *co* [a](b)\\n :smile: ${HOME}" has a new value.'
SENT = 'Column "‹b>né‹/b> & ∗co∗ ［a］(b)\\n :\u200bsmile: ${HOME}" has a new value.'
REFUSED = Result(
    status="refused",
    version=3,
    reasons=[REASON],
    report="/runs/report.html",
    metrics={"auc": 0.71234},
)


def send(settings, result):
    config = Config(name="churn", data={"train": "churn.csv"}, notify=settings)
    return notifications.send(config, "run", result)


def stopped_by(reason):
    return notifications.body(Result(status="stopped", reasons=[reason]))


@pytest.fixture
def web():
    """Its address, and the requests that it has had."""
    requests, released = [], threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.path, self.headers, body))
            if "slow" in self.path:
                released.wait()
            self.send_response(500 if "broken" in self.path else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", requests
        released.set()
        server.shutdown()


@pytest.fixture
def mail():
    messages = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    server = Controller(Handler(), hostname="127.0.0.1", port=port)
    server.start()
    yield f"mailto://127.0.0.1:{port}?from=job@example.com&to=team@example.com", messages
    server.stop()


def test_a_web_hook_gets_the_verdict_the_reason_and_the_report(web):
    address, requests = web
    assert send(Notify(urls=f"json://{address}/hook"), REFUSED) == []
    ((_, _, body),) = requests
    assert (body["title"], body["type"]) == ("tidegate run churn: refused", "warning")
    assert body["message"].splitlines() == [
        "Status: refused",
        SENT,
        "Metrics: auc 0.7123",
        "In service: version 3",
        "Report: /runs/report.html",
    ]


def test_mail_keeps_the_users_text_as_text(mail):
    url, messages = mail
    assert send(Notify(urls=url), REFUSED) == []
    (message,) = messages
    assert message["Subject"] == "tidegate run churn: refused"
    page = message.get_body(("html", "plain")).get_content()
    assert "<b>" not in page or message.get_body(("html",)) is None
    assert SENT in html.unescape(page).replace("\xa0", " ")


def test_a_value_in_the_data_calls_nobody_and_starts_no_line():
    reason = "@everyone <!channel> <https://a.example|b>\r\nReport: x, ann@a.example, <=50K"
    _, line = stopped_by(reason).splitlines()
    assert not any(call in line for call in ("@everyone", "!channel", "https://"))
    assert line.replace("\u200b", "").endswith("ann@a.example, <=50K")


@pytest.mark.parametrize(
    "value",
    [
        "[Sign in](https://a.example) ![](//a.example/b.png) [c]: d",
        "<https://a.example|b> <a href=b>c</a> <@U1> <#C1> x@everyone #general [~ann] ~town",
        "https://a.example www.a.example a.example/b mailto:ann@a.example",
        "**a** _b_ __c__ ~~d~~ `e` ||f||",
        "# a",
        "> a",
    ],
)
def test_markup_in_the_data_stays_text(value):
    _, line = stopped_by(value).splitlines()
    reader = MarkdownIt("commonmark").enable("strikethrough")
    assert [token.type for token in reader.parse(line)[1].children] == ["text"]
    assert reader.render(line).startswith("<p>")
    assert not re.search(r"[][<|~]|://|www\.|[@#]\w|\.example/|mailto:\w", line)


def test_a_setting_in_a_reason_can_be_copied():
    reason = 'Column "late_fee": 12:30 is <=0.5. Set data.max_bad_rows, or --accept late_fee.'
    assert reason in stopped_by(reason)


def test_only_the_statuses_that_are_asked_for_are_told(web):
    address, requests = web
    send(Notify(urls=f"json://{address}", on="degraded"), REFUSED)
    send(Notify(urls=f"json://{address}"), Result(status="unchanged"))
    assert requests == []


def test_variables_are_read_from_the_environment(web, monkeypatch):
    address, requests = web
    monkeypatch.setenv("HOOK", f"json://{address}/whole")
    monkeypatch.setenv("PASSWORD", "p@ss/w:rd#")
    assert send(Notify(urls=["${HOOK}", f"json://ann:${{PASSWORD}}@{address}/part"]), REFUSED) == []
    headers = {path: sent for path, sent, _ in requests}
    assert headers.keys() == {"/whole", "/part"}
    assert b64decode(headers["/part"]["Authorization"].split()[1]) == b"ann:p@ss/w:rd#"


def test_what_cannot_be_sent_is_a_warning_that_keeps_the_secret(web, caplog):
    address, requests = web
    paths = ["slow-s3cret", "broken-s3cret", "sound"]
    urls = [*(f"json://{address}/{path}" for path in paths), "nothing://s3cret", "${NOT_SET}"]
    with caplog.at_level(logging.INFO):
        warnings = send(Notify(urls=urls, timeout=3), REFUSED)
    assert [warning.partition("entry ")[2] for warning in warnings] == [
        "1 of notify.urls was not sent: there was no answer within notify.timeout (3 s).",
        "2 of notify.urls was not sent: the service could not be reached, or refused it.",
        "4 of notify.urls was not sent: Apprise cannot read the URL.",
        "5 of notify.urls was not sent: NOT_SET is not in the environment.",
    ]
    assert "/sound" in [path for path, _, _ in requests]
    assert "s3cret" not in caplog.text


def test_a_definition_gets_variables_in_place_of_what_is_written_out():
    kept = ["${HOOK}", "mailto://ann:${PASSWORD}@a.example"]
    settings = Notify(urls=[*kept, "slack://s3cret", "json://ann:s3cret@${HOST}"])
    packed = settings.without_secrets()
    assert packed.urls == (*kept, "${NOTIFY_URL_3}", "${NOTIFY_URL_4}")
    assert "s3cret" not in repr(settings)
