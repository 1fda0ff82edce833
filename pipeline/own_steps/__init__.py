"""The user's own steps, as far as they are known without running their code.

A step's arguments name the outputs that it reads, and those decide its place. So the terminal and
Kubeflow know the whole DAG, and most errors are found, before TFX is loaded.
"""

import ast
import dataclasses
import re
from collections.abc import Collection, Iterator

from tidegate import files
from tidegate.config import Config
from tidegate.config.own_code import OwnCode
from tidegate.errors import InputError, did_you_mean
from tidegate.pipeline.root import digests

FACTS = ("run", "settings")
"""What a step may ask for besides outputs: the run's number, and its config as JSON."""

# It names a folder of artifacts, and a task on Kubeflow.
_USABLE_ID = re.compile(r"[A-Z][A-Za-z0-9]{1,39}")


@dataclasses.dataclass(frozen=True)
class OwnStep:
    code: OwnCode
    line: int
    arguments: tuple[str, ...]
    optional: frozenset[str]
    """The arguments that have a default."""
    outputs: tuple[str, ...]
    """Those that its signature declares."""

    @property
    def id(self) -> str:
        """`log_run` is `LogRun`, like the other steps."""
        return "".join(word[:1].upper() + word[1:] for word in self.code.function.split("_"))

    def require_name(self, taken: Collection[str]) -> None:
        if self.id.casefold() in map(str.casefold, taken):
            raise self.error(f"there is already a step {self.id}. Rename the function.")
        if not _USABLE_ID.fullmatch(self.id):
            raise self.error(
                f"{self.code.function} cannot name a step. Use 2 to 40 ASCII letters and digits."
            )

    def require_inputs(self, made: Collection[str]) -> None:
        known = dict.fromkeys([*made, *FACTS])
        for name in self.arguments:
            if name not in known and name not in self.optional:
                raise self.error(
                    f'{self.code.function} reads "{name}", which no step makes.'
                    f"{did_you_mean(name, known)}\n"
                    f"Give it a default, or name one of: {', '.join(known)}."
                )

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.code.file}, line {self.line}: {problem}")


def of(config: Config) -> list[OwnStep]:
    return [_read(code) for code in config.own_code if code.section == "steps"]


def _read(code: OwnCode) -> OwnStep:
    digests.existing(code.setting, code.file)
    try:
        body = ast.parse(files.read(code.file)).body
    except (SyntaxError, ValueError) as error:
        line, problem = getattr(error, "lineno", 1), getattr(error, "msg", error)
        raise InputError(f"{code.file}, line {line}: {problem}. Correct it.") from None
    defined = {node.name: node for node in body if isinstance(node, ast.FunctionDef)}
    if (function := defined.get(code.function)) is None:
        raise InputError(
            f'steps: {code.file} has no function "{code.function}".'
            f"{did_you_mean(code.function, defined)}\n"
            "Name a @component defined in it, or a function there that returns a component."
        )
    listed = list(_arguments(function.args))
    # TFX itself supplies these two kinds.
    ours = [
        each for each in listed if each.kind not in ("OutputArtifact", "BeamComponentParameter")
    ]
    return OwnStep(
        code,
        function.lineno,
        arguments=tuple(each.name for each in ours),
        optional=frozenset(each.name for each in ours if each.has_default),
        outputs=tuple(each.name for each in listed if each.kind == "OutputArtifact"),
    )


@dataclasses.dataclass(frozen=True)
class _Argument:
    name: str
    kind: str
    """`InputArtifact`, if it is annotated `tfx.dsl.components.InputArtifact[Model]`."""
    has_default: bool


def _arguments(listed: ast.arguments) -> Iterator[_Argument]:
    required = [None] * (len(listed.args) - len(listed.defaults))
    defaults = [*required, *listed.defaults, *listed.kw_defaults]
    for argument, default in zip([*listed.args, *listed.kwonlyargs], defaults, strict=False):
        annotation = ast.unparse(argument.annotation) if argument.annotation else ""
        kind = annotation.partition("[")[0].rpartition(".")[2]
        yield _Argument(argument.arg, kind, default is not None)
