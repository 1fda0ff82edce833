"""The gate's work from end to end: score both models, slice, decide, and save the result."""

from tidegate.beam_jobs import Pipelines
from tidegate.config import Gate
from tidegate.dataset.stored import StoredSplit
from tidegate.errors import InputError
from tidegate.evaluation import slices
from tidegate.evaluation.gate import comparison, feeds, measuring, tfma_files, verdict
from tidegate.evaluation.gate.verdict import SKIP_FLAG
from tidegate.evaluation.monitor import reference
from tidegate.records import seen_rows
from tidegate.records.evaluation import Evaluation, Standing
from tidegate.records.manifest import Manifest
from tidegate.targets import target_of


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
    split, manifest = StoredSplit.of(examples), Manifest.load(candidate)
    target = target_of(manifest)
    gate = gate.for_target(target)
    if not (size := split.dataset.size("eval")):
        raise InputError("There are no eval examples. Give data.eval, or raise data.eval_share.")

    old, old_manifest, obstacle = None, None, None
    if served and not skip_comparison:
        try:
            old, old_manifest = measuring.open_served(served, split)
        except feeds.CannotScoreError as error:
            obstacle = str(error)
    labels = target.code.labels_of(split.dataset, manifest, old_manifest)
    verdict.require_decidable(gate, labels)
    sources = slices.sources(gate.slices, split)

    new = measuring.Contender(candidate, feeds.for_candidate(manifest))
    request = measuring.ScoringRequest(split, labels, new, old, tuple(sources.values()))
    scored = measuring.score_split(request, folder, pipelines())
    if len(scored.candidate) != size:
        raise RuntimeError(f"{examples} holds {len(scored.candidate)} eval examples, not {size}.")

    warnings: list[str] = []
    fair, standing = None, None
    if served and old_manifest and scored.served:
        unseen, standing = seen_rows.unseen(examples, served), Standing.find(served)
        if unseen.mask is not None:
            fair = comparison.fair_rows(gate, labels, scored.candidate, unseen.mask)
        warnings += filter(None, [unseen.doubt])
        warnings += labels.warnings("The version in service", old_manifest)

    columns = {by: (scored.slice_columns[s], split.types.get(s)) for by, s in sources.items()}
    answers, obstacle = (scored.candidate, scored.served), obstacle or scored.obstacle
    tables = [slices.tabulate(each, columns, *answers, labels, fair) for each in gate.slices]
    result = verdict.decide(gate, labels, *answers, obstacle, tables, fair, standing, split.kind)

    warnings = [*labels.warnings("The model", manifest), *result.warnings, *warnings]
    if served and skip_comparison:
        warnings.append(f"The model was not compared with the version in service ({SKIP_FLAG}).")
    result = result.model_copy(
        update={"warnings": tuple(warnings), "mistakes": tuple(scored.mistakes)}
    )
    tfma_files.save(result, folder, examples, candidate, served)
    reference.of(result, labels, scored.candidate).save(folder)
    result.save(folder)
    return result
