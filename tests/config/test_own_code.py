import pytest

from tidegate.config import Config, loading
from tidegate.errors import InputError

JOB = """\
data: {train: t.csv, label: y}
model: {name: "net.py:build"}
steps: ["checks/size.py:small", "/srv/log.py:log"]
beam: {args: [--s3_secret_access_key=p4ss], workers: 2}
"""


@pytest.fixture
def job(tmp_path):
    (tmp_path / "job.yaml").write_text(JOB)
    return str(tmp_path / "job.yaml")


def test_every_file_of_the_users_is_listed_relative_to_the_config(job, tmp_path):
    assert [(code.setting, code.file, code.function) for code in loading.load(job).own_code] == [
        ("model.name", f"{tmp_path}/net.py", "build"),
        ("steps", f"{tmp_path}/checks/size.py", "small"),
        ("steps", "/srv/log.py", "log"),
    ]


def test_a_step_names_a_function(job):
    with pytest.raises(InputError, match=r'steps: "size.py" should be written as file.py:function'):
        loading.load(job, ["steps=[size.py]"])


def test_what_is_stored_has_no_secret_and_is_still_a_config(job):
    stored = loading.load(job).without_secrets()
    assert "p4ss" not in str(stored)
    assert Config.model_validate(stored).beam.workers == 2
