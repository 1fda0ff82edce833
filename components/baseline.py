"""Baseline: the version in service, as an artifact that other steps compare with.

The stock resolver finds the newest blessed model, which after a rollback is another one.
"""

from tfx.dsl.component.experimental.annotations import OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Model

from tidegate.releases.serving import Serving

VERSION = "serving_version"


@component
def Baseline(
    serving: Parameter[str], version: Parameter[int], baseline: OutputArtifact[Model]
) -> None:
    """Version 0 stands for none. That leaves the artifact empty, as a damaged version does."""
    versions = Serving(serving)
    if version and not versions.damaged_file(version):
        versions.copy(version, baseline.uri)
    baseline.set_int_custom_property(VERSION, version)
