"""Of a URL, only the parts that are known to be safe are shown or stored."""

import sqlite3
from contextlib import closing
from urllib.parse import unquote

import pytest
import sqlalchemy
from PIL import Image

import tidegate
from tests.sources.bench import as_csv, people, write
from tidegate import files
from tidegate.config import Data, database_urls, loading, without_secrets
from tidegate.config.notify import Notify
from tidegate.errors import InputError
from tidegate.pipeline import commands
from tidegate.pipeline.cli.commands import _promote_command
from tidegate.pipeline.kubeflow.deployment import Deployment, plain_variables, secret_variables
from tidegate.pipeline.kubeflow.packed_config import PackedConfig
from tidegate.pipeline.result import Result
from tidegate.pipeline.root import Root

NO_PATHS = [
    "https://bob:s3cret@127.0.0.1/a.csv",
    "https://s3cret@127.0.0.1/a.csv",
    "https://127.0.0.1/s3cret/a.csv",
    "https://127.0.0.1/a.csv?sig=s3cret",
    "s3://key:s3cret/x@bucket/a.csv",
    "s3://bucket/a.csv?X-Amz-Signature=s3cret",
    "Postgresql://bob:s3cret@127.0.0.1/db",
    "postgre-sql://bob:7/s3cret@127.0.0.1/db",
    "jdbc:postgresql://127.0.0.1/db?password=s3cret",
    "postgresql:/bob:s3cret@127.0.0.1/db",
    "postgresql//127.0.0.1/db?api_key=s3cret",
    "bob:s3cret@127.0.0.1/db",
    "host=127.0.0.1 password=s3cret",
]


@pytest.fixture(autouse=True)
def new_process(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(database_urls, "_NAMED", {})
    monkeypatch.setattr(database_urls, "WRITTEN", {})


@pytest.mark.parametrize(
    ("url", "stored"),
    [
        ("ann:s3cret@h/shop", "ann:${DB_PASSWORD}@h/shop"),
        ("bob:7/Kx9@h/db", "bob:${DB_PASSWORD}@h/db"),
        (
            "ann@corp:s3?@x#@h:5432/a?sslmode=require",
            "ann@corp:${DB_PASSWORD}@h:5432/a?sslmode=require",
        ),
        ("h/shop?user=ann&password=s3cret", "h/shop?user=ann&password=${DB_PASSWORD}"),
        (
            "h/a?api_key=k&private_key=p/+=",
            "h/a?api_key=${DB_API_KEY}&private_key=${DB_PRIVATE_KEY}",
        ),
        ("/?odbc_connect=UID%3Dann%3BPWD%3Ds3cret", "/?odbc_connect=${DB_ODBC_CONNECT}"),
        ("h/a?sslmode=require;password=s3cret", "h/a?sslmode=${DB_SSLMODE}"),
        ("h/a?password=s3&cret", "h/a?${DB_PARAMETERS}"),
        ("ann:s3cret/shop", "${DB_ADDRESS}"),
        ("/ann:s3cret@h/shop", "${DB_ADDRESS}"),
        ("h/shop;PWD=s3cret", "${DB_ADDRESS}"),
        ("ann:p@h/shop?key=s3@cret", "${DB_ADDRESS}"),
    ],
)
@pytest.mark.parametrize("scheme", ["postgresql://", "postgersql://"])
def test_a_config_holds_no_secret_and_the_process_can_still_connect(scheme, url, stored):
    data = Data(train=scheme + url, query="select 1", eval_query="select 2")
    assert data.train == data.eval == scheme + stored
    assert Data.model_validate_json(data.as_json()) == data
    assert unquote(database_urls.expanded(data.train)[0]) == unquote(scheme + url)
    assert without_secrets({"data": {"train": scheme + url}})["data"]["train"] == data.train


@pytest.mark.parametrize(
    "source",
    [
        "postgresql://${USER}:${SECRET}@${HOST}:5432/shop?api_key=${KEY}",
        "postgresql://ann@[::1]:5432,h2:5433/shop?host=/cloudsql/a:b&sslmode=verify-full",
        "sqlite:////data/ann@corp (1)/a=b.db?mode=ro",
        "gs://b/password=x/a@b-?.csv",
        "/data/ann@corp/at=12:30/part-?.csv",
    ],
)
def test_what_is_no_secret_is_stored_as_written(source):
    assert (
        loading.from_tree({"name": "a", "data": {"train": source, "label": "y"}}).data.train
        == source
    )


def test_two_databases_that_differ_in_a_hidden_part_stay_apart():
    urls = [f"postgresql://h/shop?options=-csearch_path%3D{name}" for name in ("old", "new")]
    data = Data(train=urls[0], eval=urls[1])
    assert [database_urls.expanded(url)[0] for url in (data.train, data.eval)] == urls


def test_a_variable_holds_the_secret_itself(monkeypatch):
    monkeypatch.setenv("KEY", key := "a&b+c/@=")
    url = "postgresql://ann:${KEY}@h/a?api_key=${KEY}&odbc_connect=PWD%3D${KEY}%3BDSN%3Da"
    address = sqlalchemy.make_url(database_urls.expanded(Data(train=url).train)[0])
    assert address.password == key
    assert address.query == {"api_key": key, "odbc_connect": f"PWD={key};DSN=a"}


@pytest.mark.parametrize("url", NO_PATHS)
def test_what_is_neither_a_path_nor_a_database_is_refused_and_not_repeated(url, tmp_path):
    config = loading.load("census")
    settings = ("data.train", "data.eval", "data.schema", "metadata.sqlite", "metadata.mysql.host")
    attempts = [
        *(lambda key=key: loading.load("census", [f"{key}={url}"]) for key in settings),
        lambda: loading.load("census", [f"data.train=[a.csv, '{url}']"]),
        lambda: loading.load(url),
        lambda: commands.init(url, tmp_path / "job.yaml", force=False),
        lambda: Root.of(config, url),
        lambda: Deployment.of(config, None, url),
        lambda: Deployment.of(config, None, None).monitoring(url, None),
        lambda: tidegate.predict(config, url),
    ]
    for attempt in attempts:
        with pytest.raises(InputError) as refused:
            attempt()
        assert "s3cret" not in str(refused.value)


@pytest.mark.parametrize(
    "url",
    [
        "slack://s3cret/${B}/c",
        "tgram://s3cret/${CHAT}",
        "json://${HOST}/s3cret",
        "pover://s3cret:${A}@b",
        "mailto://a:${B}@c?key=s3cret",
    ],
)
def test_a_notices_url_is_hidden_even_if_it_has_a_variable(url):
    kept = ("slack://${A}/${B}", "mailtos://jobs:${A}@example.com?to=team@example.com")
    assert Notify(urls=[url, *kept]).without_secrets().urls == ("${NOTIFY_URL_1}", *kept)


SETS = [
    "notify.urls=[slack://s3cret/b/c]",
    "beam.args=['--hook=https://h/s3cret', '--subnetwork=https://www.googleapis.com/compute/v1/n']",
    "kubeflow.env={HOOK: 'https://h/s3cret', AWS_ENDPOINT_URL: 'http://h:9000/'}",
]


def test_a_definition_a_record_and_the_promote_command_hold_no_secret():
    sets = [*SETS, 'data.train="mysql://h/a?api_key=s3cret"', "train.seed=3"]
    config = loading.load("census", sets)
    packed, plain = PackedConfig.of(config), plain_variables(config)
    command = _promote_command("census", None, sets, config, Result(status="held", run=2))
    assert "s3cret" not in str([packed.config, plain, config.without_secrets(), command])
    assert "data.train=mysql://h/a?api_key=${DB_API_KEY}" in command and "train.seed=3" in command
    assert "googleapis" in packed.config and plain["AWS_ENDPOINT_URL"] == "http://h:9000/"
    needed = {"BEAM_ARG_1", "NOTIFY_URL_1", "HOOK", "DB_API_KEY"}
    for each in (config, packed.open()):
        assert secret_variables(each, each.data.sources).keys() == needed


@pytest.mark.parametrize("kind", [[], ["data.image=photo"]])
def test_init_writes_variables_and_names_them(kind, tmp_path):
    for number in range(1, 100):
        Image.new("L", (16, 16), 2 * number).save(f"{number}.png")
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.executescript(
            "create table t as with recursive n (x) as (select 1 union all select x + 1 from n "
            "where x < 99) select x id, x % 7 size, x % 2 y, "
            f"'{tmp_path}/' || x || '.png' photo from n"
        )
    url, sets = "sqlite:///shop.db?api_key=s3cret", [*SETS, *kind, "data.query=select * from t"]
    warnings = commands.init(url, tmp_path / "job.yaml", force=False, label="y", overrides=sets)
    assert b"s3cret" not in files.read("job.yaml")
    assert "Set DB_API_KEY, NOTIFY_URL_1, BEAM_ARG_1, HOOK in the environment" in warnings[-1]


@pytest.mark.filterwarnings("ignore::tidegate.DataWarning")
def test_a_config_that_is_never_written_keeps_its_notices(tmp_path):
    overrides = {"notify.urls": ["slack://s3cret/b/c"]}
    config = tidegate.init(write(tmp_path, as_csv(people())), "churn", overrides=overrides)
    assert config.notify.urls == ("slack://s3cret/b/c",)


@pytest.mark.parametrize("url", ["${DATABASE_URL}", "sqlite:///file:/mnt/tidegate/a.db?mode=ro"])
def test_a_cluster_can_reach_a_variable_and_a_file_on_its_volume(url):
    deployment = Deployment.of(loading.load("census"), None, None).monitoring(url, "select 1")
    assert deployment.monitored == url and deployment.unreachable_paths() == []
