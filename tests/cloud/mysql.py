"""A real MySQL server on loopback."""

import contextlib
import subprocess

import pymysql

from tests.cloud.loopback import free_port
from tests.cloud.programs import installed, server

PASSWORD = "p4ss'word"


class MySql:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.command = [
            installed(".venv-servers", "mysqld"),
            "--no-defaults",
            "--user=root",
            f"--datadir={folder}/data",
            "--default-authentication-plugin=mysql_native_password",
            "--performance-schema=off",
        ]
        self._running = contextlib.ExitStack()

    def start(self):
        place = ["--bind-address=127.0.0.1", f"--port={self.port}", "--socket=socket"]
        command = [*self.command, *place, "--mysqlx=off"]
        self._running.enter_context(server(command, self.port, self.folder / "log"))

    def kill(self):
        self._running.close()

    def ask(self, statement, *values):
        with pymysql.connect(host="127.0.0.1", port=self.port, user="root") as admin:
            (cursor := admin.cursor()).execute(statement, values)
            return cursor.fetchall()

    def setting(self, database):
        return f"metadata.mysql={{host: localhost, port: {self.port}, database: {database}}}"


@contextlib.contextmanager
def running(folder):
    mysql = MySql(folder)
    subprocess.run([*mysql.command, "--initialize-insecure"], check=True, capture_output=True)
    mysql.start()
    try:
        mysql.ask("CREATE USER tidegate IDENTIFIED BY %s", PASSWORD)
        mysql.ask("GRANT ALL ON *.* TO tidegate")
        yield mysql
    finally:
        mysql.kill()
