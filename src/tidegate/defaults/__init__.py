"""The one set of defaults: what a config leaves out is inferred from its data.

`run` and `check` use what is inferred, and `init` writes it down with the reasons.
"""

from tidegate.config import Config
from tidegate.config.database_urls import is_database
from tidegate.defaults.inference import Inference
from tidegate.records.dataset import Survey


def with_kind(config: Config) -> Inference:
    """Decides whether the data is a table or images, which takes only the names of its files."""
    found, source = Inference.of(config), config.data.train
    may_be_images = "data.kind" in found.open and not config.features
    if may_be_images and isinstance(source, str) and _are_images(source):
        from tidegate.defaults import images

        found.choose("data.kind", "images")
        images.divide_folder(found)
    else:
        found.choose("data.kind", "table")
    return found


def infer(found: Inference) -> None:
    """Decides the open settings of a config whose kind is known, and whose rows are in files."""
    from tidegate.defaults import images, tables

    (images if found.config.data.has_images else tables).choose(found)


def survey(found: Inference) -> Survey:
    """`tidegate check`: the data as a first run would read it."""
    import tidegate.dataset.survey

    infer(found)
    # Inference has surveyed a table already, and has only sampled images.
    has_images = found.config.data.has_images
    surveyed = tidegate.dataset.survey.survey(found.config) if has_images else found.survey
    assert surveyed
    aside = [f'"{name}" is set aside: {reason}.' for name, reason in found.set_aside.items()]
    return surveyed.model_copy(update={"warnings": (*surveyed.warnings, *found.warnings, *aside)})


def _are_images(source: str) -> bool:
    from tidegate.sources.images import folders

    return not is_database(source) and folders.looks_like_images(source)
