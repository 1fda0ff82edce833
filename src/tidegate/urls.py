"""What may be shown of a path or a URL that is no database's: only what is known to be safe."""

import os
import re

from tidegate.errors import InputError

_IN_A_BUCKET = re.compile(r"(gs|s3)://[\w.-]*(/(?!.*\?[\w-]+=).*)?", re.DOTALL)
# With an @ anywhere, what looks like a host may be the start of a password.
_ORIGIN = re.compile(r"[\w+-]+://((?!.*@)[\w.-]*(:\d+)?(?=[/?]|$))?", re.DOTALL)
# What is left of a URL whose scheme is mistyped or missing, or of a connection string.
_MISTYPED = re.compile(r"(?is)^[^:]*:.*@|\?[\w-]+=|\b(password|pwd)\s*=")


def shown(place: str) -> str:
    """A path is shown whole, on a disk or in a bucket. Of another URL, the scheme and the host."""
    if "://" not in place:
        there = place
        while there != os.path.dirname(there) and not os.path.exists(there):
            there = os.path.dirname(there)
        return "…" if _MISTYPED.search(place[len(there) :]) else place
    if _IN_A_BUCKET.fullmatch(place):
        return place
    origin = found[0] if (found := _ORIGIN.match(place)) else ""
    if place in (origin, f"{origin}/"):
        return place
    return f"{origin}/…" if origin and not origin.endswith("/") else f"{origin}…"


def require_path(place: str) -> str:
    """Refuses what cannot be read as a path, before any message or record can repeat it."""
    if (safe := shown(place)) == place:
        return place
    raise InputError(
        f"{'A path looks like a mistyped URL' if safe == '…' else safe}: only local, gs:// and "
        "s3:// paths can be used, with no credentials in them. Copy it to one.\n"
        "Write a database's URL like postgresql://user:${DB_PASSWORD}@host:5432/name."
    )
