"""What every part of the configuration has in common."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    """A setting's docstring is its entry in docs/configuration.md."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        serialize_by_alias=True,
        protected_namespaces=(),
    )

    def as_json(self) -> str:
        """Only what the user set, so that a reader can still tell a choice from a default."""
        return self.model_dump_json(exclude_unset=True)

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)
