"""The gate's work from end to end: score both models, slice, decide, and save the result."""

from tidegate import scoring
from tidegate.beam_jobs import Pipelines
from tidegate.config import Gate
from tidegate.dataset.stored import StoredSplit
from tidegate.errors import InputError
from tidegate.evaluation import slices
from tidegate.evaluation.gate import comparison, tfma_files, verdict
from tidegate.evaluation.gate.measuring import BothAnswers, GatePass
from tidegate.records import seen_rows
from tidegate.records.evaluation import Evaluation, Standing
from tidegate.records.monitoring import Reference
from tidegate.scoring import CannotScoreError, Feed, Scorer
from tidegate.targets import target_of
from tidegate.targets.answers import Answers, Labels


def evaluate(
    examples: str,
    candidate: str,
    served: str | None,
    gate: Gate,
    skip_comparison: bool,
    folder: str,
    pipelines: Pipelines,
) -> Evaluation:
    """Judges one SavedModel against another, and saves the result in `folder`."""
    split, new = StoredSplit.of(examples), Scorer(candidate)
    target = target_of(new.manifest)
    gate = gate.for_task(target.task)
    if not (size := split.dataset.size("eval")):
        raise InputError("There are no eval examples. Give data.eval, or raise data.eval_share.")

    old, feeds, obstacle = _open_served(None if skip_comparison else served, split)
    labels = target.labels_of(split.dataset, new.manifest, old.manifest if old else None)
    verdict.require_decidable(gate, labels)
    job = GatePass(split, new, slices.sources(gate.slices, split), labels, old, feeds, obstacle)
    scored = BothAnswers.join(job.run(folder, pipelines()))
    if len(answers := scored.candidate.answers) != size:
        raise RuntimeError(f"{examples} holds {len(answers)} eval examples, not {size}.")

    warnings: list[str] = []
    fair, standing = None, None
    if old and scored.served:
        unseen, standing = seen_rows.unseen(examples, old.folder), Standing.find(old.folder)
        if unseen.mask is not None:
            fair = comparison.fair_rows(gate, labels, answers, unseen.mask)
        warnings += filter(None, [unseen.doubt])
        warnings += labels.warnings("The version in service", old.manifest)
    if served and skip_comparison:
        warnings.append(
            f"The model was not compared with the version in service ({verdict.SKIP_FLAG})."
        )

    tables = [job.tabulate(by, labels, scored.candidate, scored.served, fair) for by in gate.slices]
    result = verdict.decide(
        gate, labels, answers, scored.served, scored.obstacle, tables, fair, standing, split.kind
    )
    warnings = [*labels.warnings("The model", new.manifest), *result.warnings, *warnings]
    result = result.model_copy(
        update={"warnings": tuple(warnings), "mistakes": tuple(scored.mistakes)}
    )
    tfma_files.save(result, folder, examples, candidate, served)
    _reference(result, labels, answers).save(folder)
    result.save(folder)
    return result


def _open_served(
    folder: str | None, split: StoredSplit
) -> tuple[Scorer | None, tuple[Feed, ...], str | None]:
    """The served model and its feeds, or else why it cannot score the split."""
    if not folder:
        return None, (), None
    try:
        served = Scorer.of_served(folder)
        return served, scoring.feeds_of(served, split), None
    except CannotScoreError as error:
        return None, (), str(error)


def _reference(evaluation: Evaluation, labels: Labels, answers: Answers) -> Reference:
    """What the gate leaves in a version, for `monitor` to compare new data with."""
    if not answers.finite.all():  # The gate has refused it.
        return Reference.of(evaluation)
    finer = {
        "predictions": labels.histogram(answers),
        "calibration": labels.calibration(answers),
    }
    return Reference.of(evaluation).model_copy(update=finer)
