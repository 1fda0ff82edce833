"""The `beam`, `metadata` and `kubeflow` sections: where a job runs, never what it computes."""

import re
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)
from typing_extensions import Self

from tidegate import urls
from tidegate.config.section import VARIABLE, Section


def _written_as(pattern: str, form: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f'"{urls.shown(value)}" should be {form}')
        return value

    return AfterValidator(check)


Address = Annotated[str, _written_as(r"[^\s/@]+:\d+", "a host and a port, such as localhost:8099")]
Host = Annotated[str, _written_as(r"[^\s/@?]*", "only the name or the address of a host")]
Folder = Annotated[str, _written_as(r"/.*", "an absolute path")]
Image = Annotated[str, _written_as(r"\S+", "the name of a container image")]
Memory = Annotated[str, _written_as(r"[1-9]\d*[MGT]i?", "a whole number and a unit, such as 8Gi")]
Resource = Annotated[
    str, _written_as(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?", "lower-case letters, digits and dashes")
]
Project = Annotated[
    str, _written_as(r"[a-z][-a-z0-9:.]+[a-z0-9]", "a project's id, not its name or its number")
]
# Given a location that it finds ill-formed, Beam would create a bucket of its own instead.
Bucket = Annotated[
    str,
    _written_as(r"gs://[a-z0-9][-_a-z0-9.]+[a-z0-9]/[^\n\r]+", "a folder such as gs://bucket/tmp"),
]

Variable = Annotated[str, _written_as(r"[A-Za-z_]\w*", "the name of a variable")]
SecretKey = Annotated[
    str, _written_as(r"[a-z0-9][-a-z0-9.]*(/[-\w.]+)?", "a Secret's name, or NAME/KEY")
]

# A name that says so, before its value; or a URL with a password.
_SECRET = re.compile(
    r"(?i)(secret|passw|token(?!i)|credential|(access|api|private)[-_]?key)[-\w]*['\"]?\s*[=:]"
    r"|://[^/@\s]*:[^/@\s]*@"
)
# The names of Google's networks and machines are URLs, and no secret.
_URL = re.compile(
    r"""\b(?!file:|https://www\.googleapis\.com/[\w/.-]*$)[a-z][\w+]*://[^\s"']*""", re.I
)
_NEEDS = {"dataflow": ("project", "region", "temp_location"), "portable": ("job_server",)}
_NO_OUTPUT = "would let a step succeed with nothing written"
_BARRED_ARGUMENTS = {
    "--dry_run": _NO_OUTPUT,
    "--template_location": _NO_OUTPUT,
    "--no_wait_until_finish": _NO_OUTPUT,
    "--streaming": "does not suit these batch jobs",
    "--runner": "is what beam.runner sets",
}


def _has_unsafe_url(text: str) -> bool:
    """One with more written out than a scheme and a host, or a path in a bucket."""
    written = VARIABLE.sub("", re.sub(rf"(?<=://)[\w.-]*:{VARIABLE.pattern}@", "", text))
    return any(urls.shown(url) != url for url in _URL.findall(written))


class Beam(Section):
    runner: Literal["local", "dataflow", "portable"] = "local"
    """What executes ExampleGen, StatisticsGen, Transform and the Evaluator. `portable` is a Flink
    or Spark job server."""
    image: Image | None = None
    """The workers' image, built from `kubeflow/Dockerfile`. On Kubeflow, by default the steps'."""
    project: Project | None = None
    """Dataflow: the Google Cloud project."""
    region: Resource | None = None
    """Dataflow: the region, such as `europe-west4`."""
    temp_location: Bucket | None = None
    """Dataflow: a `gs://` folder for staged and temporary files."""
    machine_type: Resource | None = None
    """Dataflow: the workers' machine type. By default Dataflow's."""
    workers: PositiveInt | None = None
    """Dataflow: how many workers a job starts with."""
    max_workers: PositiveInt | None = None
    """Dataflow: how many workers a job may grow to."""
    job_server: Address | None = None
    """Portable: the job server, as `host:port`."""
    worker_pool: Address | None = None
    """Portable: a running pool of workers, as `host:port`, to use instead of starting `image`."""
    shared_folders: tuple[Folder, ...] = ()
    """Portable: folders that every worker has mounted at the same path as this machine."""
    args: tuple[str, ...] = ()
    """Further Beam options, such as `--subnetwork=…`. They come last, so they win. `${NAME}` is
    read from the environment."""

    def without_secrets(self) -> Self:
        """A value that may be a secret becomes `${BEAM_ARG_1}`."""

        def hidden(number: int, argument: str) -> str:
            option, _, value = argument.partition("=")
            is_secret = _has_unsafe_url(value) or (_SECRET.search(argument) and "${" not in value)
            return f"{option}=${{BEAM_ARG_{number}}}" if is_secret else argument

        args = tuple(hidden(*each) for each in enumerate(self.args, 1))
        return self.model_copy(update={"args": args})

    @field_validator("args")
    @classmethod
    def _can_work(cls, arguments: tuple[str, ...]) -> tuple[str, ...]:
        for number, argument in enumerate(arguments, 1):
            if not re.match(r"--\w", argument):
                raise ValueError(f"entry {number} should be written as --option or --option=value")
            option = argument.partition("=")[0]
            if option in _BARRED_ARGUMENTS:
                raise ValueError(f"{option} {_BARRED_ARGUMENTS[option]}. Remove it")
        return arguments

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        needs = _NEEDS.get(self.runner, ())
        if missing := [f"beam.{key}" for key in needs if getattr(self, key) is None]:
            raise ValueError(f"the {self.runner} runner needs {', '.join(missing)}")
        if self.workers and self.max_workers and self.workers > self.max_workers:
            raise ValueError("workers is above max_workers. Lower the one or raise the other")
        return self


class MySql(Section):
    host: Host
    """The server."""
    port: Annotated[int, Field(gt=0, lt=65536)] = 3306
    """Its port."""
    database: Annotated[str, _written_as(r"\w{1,48}", "up to 48 letters, digits and underscores")]
    """One for each run root. It is created if it does not exist."""
    user: str = "tidegate"
    """The account. Its password is read from the variable `TIDEGATE_MYSQL_PASSWORD`."""


class Metadata(Section):
    sqlite: str | None = None
    """A SQLite file on a local disk. By default `metadata.db` in the root, if that is local."""
    mysql: MySql | None = None
    """A MySQL database, for a root that several machines use."""

    @model_validator(mode="after")
    def _is_one_store(self) -> Self:
        if self.sqlite and self.mysql:
            raise ValueError("give sqlite or mysql, not both")
        if self.sqlite and "://" in self.sqlite:
            raise ValueError("SQLite needs a local file. Name one, or use mysql")
        return self


class Kubeflow(Section):
    image: Image | None = None
    """The steps' image, unless `--image` names one. By default `tidegate:<version>`."""
    cpu: PositiveFloat = 1
    """The cores that each step asks for. It may use more if they are free."""
    memory: Memory = "4Gi"
    """Each step's memory."""
    trainer_cpu: PositiveFloat = 4
    """The cores that the Trainer asks for."""
    trainer_memory: Memory = "16Gi"
    """The Trainer's memory."""
    gpus: NonNegativeInt | None = None
    """The Trainer's GPUs. By default 1, or 0 if `train.device` is `cpu`."""
    gpu_nodes: dict[str, str] = {}
    """Labels that pick the Trainer's node, such as `{cloud.google.com/gke-accelerator:
    nvidia-l4}`."""
    volume: Resource | None = "tidegate"
    """The PersistentVolumeClaim that every step mounts; `null` in the file for none."""
    mount: Folder = "/mnt/tidegate"
    """Where it is mounted. The root is by default `runs/<name>` there."""
    service_account: Resource = "tidegate"
    """The Kubernetes account that `submit` runs the steps as."""
    database_secret: Resource = "tidegate-database"
    """For each `${NAME}` in a database's URL, the first step is given this Secret's key `NAME`."""
    mysql_secret: Resource = "tidegate-mysql"
    """With `metadata.mysql`: the Secret whose key `password` the steps are given."""
    default_secret: Resource = "tidegate-secrets"
    """For each `${NAME}` in `notify.urls` or `beam.args`, the steps are given this Secret's key
    `NAME`."""
    secrets: dict[Variable, SecretKey] = {}
    """Variables that every step takes from a Secret, as `{HF_TOKEN: hub/token}`. With no `/KEY`,
    the key has the variable's name. These outrank the three Secrets above."""
    env: dict[Variable, str] = {}
    """Variables that are no secret, such as `{AWS_ENDPOINT_URL: "http://minio:9000"}`."""

    def without_secrets(self) -> Self:
        """A variable whose URL may hold a secret gets `${NAME}`, and so is read from a Secret."""
        env = {name: f"${{{name}}}" if _has_unsafe_url(v) else v for name, v in self.env.items()}
        return self.model_copy(update={"env": env})

    @field_validator("env")
    @classmethod
    def _holds_no_secret(cls, variables: dict[str, str]) -> dict[str, str]:
        for name, value in variables.items():
            if _SECRET.search(f"{name}={value}") and not value.startswith(("/", f"${{{name}}}")):
                raise ValueError(f"{name} looks like a secret. Name it in kubeflow.secrets")
        return variables
