"""These fail when KFP's client renames what internals.py reaches for."""

import threading

import pytest
import urllib3

from tests.cloud import kfp_api
from tests.cloud.loopback import serving
from tidegate.pipeline.kubeflow import internals


@pytest.mark.parametrize("ask", [lambda c: c.get_run("1"), lambda c: c.get_kfp_healthz()])
def test_a_server_that_falls_silent_is_given_up(ask, monkeypatch):
    api, awake = kfp_api.Api(), threading.Event()
    awake.set()
    with serving(lambda request: awake.wait(10) and api.answer(request)) as url:
        client = internals.Client(url)
        awake.clear()
        monkeypatch.setattr(internals, "_TIMEOUT", (1, 0.02))
        with pytest.raises(urllib3.exceptions.MaxRetryError, match="timed out"):
            ask(client)
        awake.set()
