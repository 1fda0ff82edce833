"""Real database servers, each with a table `people`."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.cloud import mysql as mysql_server
from tests.cloud.loopback import free_port
from tests.cloud.programs import installed, server
from tests.sources.bench import PASSWORD, fill, people


@pytest.fixture(scope="session")
def postgres():
    import psycopg

    # PostgreSQL refuses to run as root, and its user cannot enter pytest's folders.
    user = ["setpriv", "--reuid=nobody", "--clear-groups", "--regid=nogroup"] * (os.geteuid() == 0)
    with tempfile.TemporaryDirectory() as folder:
        (secret := Path(folder, "password")).write_text(PASSWORD)
        if user:
            shutil.chown(folder, "nobody")
            shutil.chown(secret, "nobody")
        data, port = ["-D", f"{folder}/data"], free_port()
        initdb = [installed(".venv-servers", "initdb"), *data, "-U", "ann", "-E", "utf8", "-N"]
        asking = ["--auth=password", f"--pwfile={secret}"]
        subprocess.run([*user, *initdb, *asking], check=True, capture_output=True)
        listening = ["-h", "127.0.0.1", "-p", str(port), "-k", ""]
        command = [*user, installed(".venv-servers", "postgres"), *data, *listening]
        with server(command, port, Path(folder, "log")):
            address = {"host": "127.0.0.1", "port": port, "dbname": "postgres"}
            ready = [installed(".venv-servers", "pg_isready"), "-h", "127.0.0.1", "-p", str(port)]
            while subprocess.run(ready, capture_output=True, check=False).returncode == 1:
                time.sleep(0.1)
            with psycopg.connect(**address, user="ann", password=PASSWORD) as connection:
                fill(connection, "%s")
            yield f"postgresql://ann:{{}}@127.0.0.1:{port}/postgres"


@pytest.fixture(scope="session")
def mysql(tmp_path_factory):
    with mysql_server.running(tmp_path_factory.mktemp("mysql")) as running:
        running.ask("create database shop")
        running.ask(
            "create table shop.people as with recursive n (age) as (select 1 "
            "union all select age + 1 from n where age < %s) select * from n",
            len(people()),
        )
        running.ask("set global log_bin_trust_function_creators = 1")
        running.ask(
            "create function shop.purged() returns int begin "
            "set session transaction_read_only = 0; delete from shop.people; return 1; end"
        )
        yield f"mysql://tidegate:{quote(mysql_server.PASSWORD)}@127.0.0.1:{running.port}/shop"
