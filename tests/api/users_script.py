"""What mypy is to accept of a user. It is never run."""

from pathlib import Path

import tidegate


def weekly(data: Path, root: str) -> float:
    config: tidegate.Config = tidegate.init(data, label="churn", overrides={"train.seed": 1})
    rows: int = tidegate.check(config).rows["train"]
    try:
        result: tidegate.Result = tidegate.run(config, root=root, push=rows > 100)
    except tidegate.StoppedError as stopped:
        print(stopped.result.report)
        raise
    if result.status == "held" and result.run:
        result = tidegate.promote(config, result.run, root=root)
    tidegate.predict("job.yaml", "new.csv", explain=2).head()
    health = tidegate.monitor(config, data, root=root)
    if health.status == "degraded":
        print([moved.column for moved in health.drift], tidegate.rollback(config).version)
    print(len(tidegate.runs(config)))
    return result.metrics["auc"]


def mistakes(result: tidegate.Result) -> None:
    """Each must be found, or its `ignore` is itself an error."""
    tidegate.run("census", push="no")  # type: ignore[arg-type]
    tidegate.train("census")  # type: ignore[attr-defined]
    print(result.status == "pusehd")  # type: ignore[comparison-overlap]
    print(tidegate.run("census").version + 1)  # type: ignore[operator]
