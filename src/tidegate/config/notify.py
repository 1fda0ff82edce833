"""The `notify` section. Its URLs are secrets, so no message and no stored config has one."""

import os
import re
from typing import Annotated, Any, Literal
from urllib.parse import quote

from pydantic import Field, field_validator
from typing_extensions import Self

from tidegate.config.section import ONE_OR_MORE, VARIABLE, Section
from tidegate.errors import InputError

Status = Literal[
    "pushed", "held", "unchanged", "refused", "stopped", "failed", "healthy", "drifted", "degraded"
]
_BY_DEFAULT: tuple[Status, ...] = ("pushed", "held", "refused", "stopped", "failed", "degraded")

# For most services the host, the path or the user is the token. For these they are an address.
_PLAIN_ADDRESS = re.compile(
    r"(mailto|json|xml|form)s?://([\w.@+%-]+:\0@)?[\w.\0-]+(:[\d\0]+)?[/\0]*"
    r"([?&]((to|from|cc|bcc|name|smtp|user|mode|format)=[\w.@+%,\0-]*|[\w+-]+=\0))*"
)
_ONLY_VARIABLES = re.compile(r"([\w+]+://)?[\0/:@]+")
_PASSWORD = re.compile(r"^[\w+]+://[^:/@]*:([^/@]+)@")


class Notify(Section):
    urls: tuple[str, ...] = Field(default=(), repr=False)
    """Apprise URLs, such as `["${SLACK_URL}"]`. `${NAME}` is read from the environment."""
    on: Annotated[tuple[Status, ...], ONE_OR_MORE] = _BY_DEFAULT
    """The statuses of `run` and `monitor` that are told. By default all but `unchanged`,
    `healthy` and `drifted`."""
    timeout: Annotated[float, Field(gt=0, le=600)] = 10
    """The seconds after which a notice that has not gone is given up."""

    @field_validator("urls", mode="before")
    @classmethod
    def _are_urls(cls, value: Any) -> Any:
        urls = value if isinstance(value, list | tuple) else [value]
        for number, url in enumerate(urls, 1):
            if not isinstance(url, str) or not re.match(r"[\w+]+://|\$\{\w+\}", url):
                raise ValueError(
                    f"entry {number} is not a URL. Give one such as mailto://…, or ${{NAME}}"
                )
        return urls

    def without_secrets(self) -> Self:
        """A URL that may have a secret written out becomes `${NOTIFY_URL_1}`."""
        urls = (
            url if _has_no_secret(url) else f"${{NOTIFY_URL_{number}}}"
            for number, url in enumerate(self.urls, 1)
        )
        return self.model_copy(update={"urls": tuple(urls)})


def _has_no_secret(url: str) -> bool:
    written = VARIABLE.sub("\0", url)
    is_plain = _ONLY_VARIABLES.fullmatch(written) or _PLAIN_ADDRESS.fullmatch(written)
    return bool(is_plain and written != url)


def expanded(url: str) -> str:
    """A variable in the place of a password holds the password itself, with any character."""
    password = _PASSWORD.match(url)

    def value(found: re.Match[str]) -> str:
        if not (text := os.environ.get(found[1])):
            raise InputError(f"{found[1]} is not in the environment")
        return quote(text, safe="") if password and found.span() == password.span(1) else text

    return VARIABLE.sub(value, url)
