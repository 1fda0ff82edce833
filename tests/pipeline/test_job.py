from tests.integration.small_job import write_job
from tidegate.config import loading
from tidegate.pipeline.job import Job
from tidegate.pipeline.root import Root


def test_a_column_that_only_a_function_reads_takes_its_type_from_the_data(tmp_path):
    feature = f"features.mine={{function: '{tmp_path}/mine.py:mine', columns: [C, id, region]}}"
    (tmp_path / "mine.py").touch()
    config = loading.load(str(write_job(tmp_path)), [feature, "data.key=null"])
    job = Job(config, Root.of(config, str(tmp_path / "root"))).resolved()
    types = {"C": "number", "id": "category", "region": "category"}
    assert job.config.features["mine"].columns == types
