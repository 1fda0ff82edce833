import contextlib
import os

import pytest

from tidegate.config import loading
from tidegate.errors import InputError
from tidegate.pipeline import commands, process
from tidegate.pipeline.progress import Progress
from tidegate.pipeline.result import MonitorResult
from tidegate.pipeline.root import Root
from tidegate.pipeline.runner import beam_args

DATAFLOW = "beam={runner: dataflow, project: a-project, region: r, temp_location: 'gs://bkt/tmp'}"
PORTABLE = "beam={runner: portable, job_server: 'flink:8099', image: 'tidegate:1'}"
REMOTE = ["data.train=gs://b/train.csv", "data.eval=null"]


def config(*sets):
    return loading.load("census", sets)


def test_portable_workers_start_from_the_image_and_extra_arguments_come_last():
    arguments = beam_args.beam_args(config(PORTABLE, "beam.args=[--parallelism=8]"))
    assert {
        "--runner=PortableRunner",
        "--job_endpoint=flink:8099",
        "--environment_type=DOCKER",
        "--environment_config=tidegate:1",
    } <= set(arguments)
    assert arguments[-1] == "--parallelism=8"


@pytest.mark.parametrize("extra", [[], ["--worker_zone=a", "--worker_region=b"]])
def test_beam_itself_checks_a_job_for_the_real_dataflow(extra, monkeypatch):
    import apache_beam as beam

    monkeypatch.setattr("apache_beam.io.gcp.gcsio.GcsIO", lambda **_: pytest.fail("no network"))
    arguments = beam_args.beam_args(config(DATAFLOW, "beam.image=i", "beam.workers=2"))
    refusal = pytest.raises(InputError, match=r"beam: .*worker_zone")
    with refusal if extra else contextlib.nullcontext(), beam_args.explained():
        # The pipeline is never run, and the flag keeps Beam from looking at the bucket.
        beam.Pipeline(argv=[*arguments, *extra, "--dry_run=true"])


def test_one_setting_brings_a_dataflow_job_home():
    home = config(DATAFLOW, "beam.image=i", "beam.runner=local")
    beam_args.check(home, "/runs/census")
    assert beam_args.beam_args(home) == beam_args.beam_args(config())


@pytest.mark.parametrize(
    ("sets", "root", "words"),
    [
        ([DATAFLOW, *REMOTE], "gs://b/root", "beam.image is missing"),
        ([DATAFLOW, "beam.image=i"], "gs://b/root", "data.train: .* is a local path"),
        ([DATAFLOW, "beam.image=i", REMOTE[0]], "gs://b/root", "data.eval: "),
        ([DATAFLOW, "beam.image=i", "beam.shared_folders=[/]", *REMOTE], "/runs", "--root: "),
        ([PORTABLE, "beam.shared_folders=[/nfs]", *REMOTE], "/nfs2/a", "beam.shared_folders"),
        ([PORTABLE, "beam.shared_folders=[/nfs]", *REMOTE], "/nfs/../a", "beam.shared_folders"),
        (["beam.runner=dataflow"], "", "needs beam.project, beam.region, beam.temp_location"),
        (["beam.runner=portable"], "", "needs beam.job_server"),
        ([DATAFLOW, "beam.temp_location=/tmp"], "", "should be a folder such as gs://"),
        ([DATAFLOW, "beam.temp_location=gs://My_Bucket/tmp"], "", "should be a folder"),
        ([DATAFLOW, "beam.project=My Project"], "", "a project's id"),
        ([DATAFLOW, "beam.workers=5", "beam.max_workers=2"], "", "above max_workers"),
        (["beam.args=[--dry_run=true]"], "", "succeed with nothing written"),
        (["beam.args=[--runner=DataflowRunner]"], "", "beam.runner"),
        (["beam.args=[--zone, a]"], "", "--option=value"),
    ],
)
def test_what_cannot_work_is_refused(sets, root, words):
    with pytest.raises(InputError, match=words):
        beam_args.check(config(*sets), root)


@pytest.mark.parametrize(
    ("sets", "root", "isolated"),
    [
        ([], "/runs", True),
        ([PORTABLE], "/runs", True),
        ([], "gs://b/root", False),
        (REMOTE, "/runs", False),
        (["model.name=gs://b/model.py:f"], "/runs", False),
        ([DATAFLOW], "/runs", False),
    ],
)
def test_only_a_job_with_no_cloud_in_it_goes_without_credentials(sets, root, isolated, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    process.disable_gce_check(config(*sets), root)
    assert os.environ == ({"NO_GCE_CHECK": "true"} if isolated else {})


def test_monitor_keeps_its_credentials_for_an_input_in_a_bucket(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(commands.local, "monitor", lambda *_: MonitorResult(status="healthy"))
    commands.monitor(Root(str(tmp_path), config()), "gs://bucket/week.csv", Progress())
    assert "NO_GCE_CHECK" not in os.environ
