"""The manifests, given to a real Kubernetes API server; and the Dockerfile's one pin."""

import importlib.metadata
import subprocess
from pathlib import Path

import pytest
import requests
import yaml

from tests.cloud.loopback import free_port
from tests.cloud.programs import REPOSITORY, installed, server, wait_until
from tidegate.config.cloud import Kubeflow

FOLDER = REPOSITORY / "kubeflow"
OBJECTS = [
    document
    for path in sorted(FOLDER.rglob("*.yaml"))
    for document in yaml.safe_load_all(path.read_text())
]
NAMESPACE, TOKEN = "kubeflow", "only-for-this-test"
DEFAULTS = Kubeflow()


class Api:
    def __init__(self, url, certificate):
        self.url, self.certificate = url, certificate

    def ask(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        return requests.request(
            method, self.url + path, json=body, headers=headers, verify=self.certificate, timeout=60
        )

    def create(self, manifest):
        version = manifest["apiVersion"]
        group = f"/apis/{version}" if "/" in version else f"/api/{version}"
        collection = f"{group}/namespaces/{NAMESPACE}/{manifest['kind'].lower()}s"
        return self.ask("POST", f"{collection}?fieldValidation=Strict", manifest)

    def allows(self, account, verb, resource, group="", name=""):
        asked = {"namespace": NAMESPACE, "verb": verb, "resource": resource, "group": group}
        review = {
            "user": f"system:serviceaccount:{NAMESPACE}:{account}",
            "resourceAttributes": asked | {"name": name},
        }
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return self.ask("POST", path, {"spec": review}).json()["status"]["allowed"]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    etcd, apiserver = (installed(".venv-servers", name) for name in ("etcd", "kube-apiserver"))
    store_port, peer_port, port = free_port(), free_port(), free_port()
    store, peer = f"http://127.0.0.1:{store_port}", f"http://127.0.0.1:{peer_port}"
    key, certificate = folder / "signing.key", folder / "apiserver.crt"
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    (folder / "tokens.csv").write_text(f"{TOKEN},admin,1,system:masters\n")
    etcd_command = [
        etcd,
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]
    api_command = [
        apiserver,
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--cert-dir={folder}",
        "--authorization-mode=RBAC",
        f"--token-auth-file={folder / 'tokens.csv'}",
        "--service-account-issuer=test",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]
    with (
        server(etcd_command, store_port, folder / "etcd.log"),
        server(api_command, port, folder / "api.log") as process,
    ):
        api = Api(f"https://127.0.0.1:{port}", str(certificate))

        def ready():
            assert process.poll() is None, (folder / "api.log").read_text()[-3000:]
            return certificate.exists() and api.ask("GET", "/readyz").ok

        wait_until(ready)
        api.ask("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE}}).raise_for_status()
        yield api


@pytest.fixture(scope="module")
def answers(api):
    return [api.create(manifest) for manifest in OBJECTS]


@pytest.mark.slow
def test_every_manifest_is_accepted(answers):
    assert len(answers) == 6
    assert [answer.text for answer in answers if answer.status_code != 201] == []
    assert [answer.headers["Warning"] for answer in answers if "Warning" in answer.headers] == []


@pytest.mark.slow
def test_the_server_would_notice_a_misspelt_field(api):
    (claim,) = (manifest for manifest in OBJECTS if manifest["kind"] == "PersistentVolumeClaim")
    answer = api.create(claim | {"spec": claim["spec"] | {"storageClas": "fast"}})
    assert answer.status_code == 400
    assert "storageClas" in answer.text


@pytest.mark.slow
def test_the_account_may_do_what_a_step_needs_and_read_no_other_secret(api, answers):
    account = DEFAULTS.service_account
    wait_until(lambda: api.allows(account, "create", "workflowtaskresults", "argoproj.io"))
    assert api.allows(account, "get", "secrets", name="mlpipeline-minio-artifact")
    assert not api.allows(account, "get", "secrets", name="another")
    assert not api.allows(account, "create", "pods")


def test_the_defaults_of_the_config_name_what_the_manifests_create():
    names = {manifest["kind"]: manifest["metadata"]["name"] for manifest in OBJECTS}
    assert names["PersistentVolumeClaim"] == DEFAULTS.volume
    assert names["ServiceAccount"] == DEFAULTS.service_account
    mysql = Path(FOLDER / "mysql.yaml").read_text()
    assert f"secretKeyRef: {{name: {DEFAULTS.mysql_secret}, key: password}}" in mysql


def test_the_image_starts_workers_with_the_beam_that_it_installs():
    launcher = f"apache/beam_python3.10_sdk:{importlib.metadata.version('apache-beam')}\n"
    assert launcher in (FOLDER / "Dockerfile").read_text()
