"""The gate: scores the exported candidate beside the version in service, and gives the verdict.

The stock Evaluator is several times slower on a serving signature, grows its image batches
into gigabytes, and needs both models to read the same columns and order their classes alike.
This one writes the same two artifacts.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence

import apache_beam as beam
import pydantic
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Examples, Model, ModelBlessing, ModelEvaluation

from tidegate import files
from tidegate.components.gate import feeds, judging, scoring, slices, tfma_files
from tidegate.components.gate.answers import Classes
from tidegate.components.gate.rows import EvalSplit
from tidegate.components.gate.verdict import SKIP_FLAG
from tidegate.components.parallel import beam_jobs
from tidegate.config import Gate
from tidegate.errors import InputError
from tidegate.records.evaluation import Evaluation
from tidegate.records.manifest import Manifest


@component(use_beam=True)
def Evaluator(
    examples: InputArtifact[Examples],
    model: InputArtifact[Model],
    baseline: InputArtifact[Model],
    evaluation: OutputArtifact[ModelEvaluation],
    blessing: OutputArtifact[ModelBlessing],
    gate: Parameter[str],
    skip_comparison: Parameter[int],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    marks = (os.path.join(baseline.uri, name) for name in (Manifest.FILE, "saved_model.pb"))
    in_service = any(map(files.is_file, marks))
    result = evaluate(
        examples.uri,
        os.path.join(model.uri, "Format-Serving"),
        baseline.uri if in_service else None,
        Gate.model_validate_json(gate),
        bool(skip_comparison),
        evaluation.uri,
        beam_jobs.factory(beam_pipeline),
    )
    files.write(os.path.join(blessing.uri, "BLESSED" if result.passed else "NOT_BLESSED"), "")
    blessing.set_int_custom_property("blessed", int(result.passed))
    for role, artifact in [("current", model), *([("baseline", baseline)] if in_service else [])]:
        blessing.set_string_custom_property(f"{role}_model", artifact.uri)
        blessing.set_int_custom_property(f"{role}_model_id", artifact.id)
    for name, value in result.metrics.items():
        evaluation.set_float_custom_property(name, value)


def evaluate(
    examples: str,
    candidate: str,
    incumbent: str | None,
    gate: Gate,
    skip_comparison: bool,
    folder: str,
    pipelines: Callable[[], beam.Pipeline],
) -> Evaluation:
    """Judges one SavedModel against another, and saves the result in `folder`."""
    split, manifest = EvalSplit.of(examples), Manifest.load(candidate)
    if not (size := split.dataset.size("eval")):
        raise InputError("There are no eval examples. Give data.eval, or raise data.eval_share.")
    counts = split.dataset.counts["eval"]

    rival, rival_classes, obstacle = None, None, None
    if incumbent and not skip_comparison:
        try:
            rival, rival_classes = _rival(incumbent, split)
        except feeds.CannotScoreError as error:
            obstacle = str(error)
    classes = Classes.of(counts, split.dataset.positive, manifest.classes, rival_classes or ())
    judging.require_defined(gate, classes, counts)
    sources = slices.sources(gate.slices, split)

    contender = scoring.Contender(candidate, feeds.for_candidate(manifest))
    plan = scoring.ScoringRequest(split, classes, contender, rival, tuple(sources.values()))
    scored = scoring.score(plan, os.path.join(folder, "scratch"), pipelines())
    if len(scored.candidate) != size:
        raise RuntimeError(f"{examples} holds {len(scored.candidate)} eval examples, not {size}.")

    columns = {by: (scored.slice_columns[s], split.types.get(s)) for by, s in sources.items()}
    answers = scored.candidate, scored.incumbent
    tables = [slices.score(slicing, columns, *answers, classes) for slicing in gate.slices]
    result = judging.judge(gate, classes, *answers, obstacle or scored.obstacle, tables)

    warnings = [*_unknown_classes("The model", manifest.classes, counts), *result.warnings]
    if rival_classes and scored.incumbent:
        warnings += _unknown_classes("The version in service", rival_classes, counts)
    if incumbent and skip_comparison:
        warnings.append(f"The model was not compared with the version in service ({SKIP_FLAG}).")
    result = result.model_copy(
        update={"warnings": tuple(warnings), "mistakes": tuple(scored.mistakes)}
    )
    tfma_files.write(result, folder, examples, candidate, incumbent)
    result.save(folder)
    return result


def _rival(folder: str, split: EvalSplit) -> tuple[scoring.Contender, tuple[str, ...]]:
    try:
        manifest = Manifest.find(folder)
    except pydantic.ValidationError:
        manifest = None
    if manifest is None:
        raise feeds.CannotScoreError(f"its {Manifest.FILE} is missing or damaged")
    return scoring.Contender(folder, feeds.for_incumbent(folder, manifest, split)), manifest.classes


def _unknown_classes(who: str, known: Sequence[str], counts: Mapping[str, int]) -> Iterator[str]:
    if unknown := sorted({name for name, count in counts.items() if count} - set(known)):
        examples = sum(counts[name] for name in unknown)
        yield (
            f"{who} has no class for {examples:,} of the eval examples ({feeds.some(unknown)}), "
            "which count as wrong."
        )
