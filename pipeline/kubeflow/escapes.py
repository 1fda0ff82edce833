"""Text on its way to a pod, in a form that nothing between will rewrite.

Kubernetes reduces `$$` and expands `$(NAME)` in a container's arguments and variables, and Argo and
KFP fill in `{{…}}`. Doubling is no cure: KFP passes a value through several containers.
"""

import re
from urllib.parse import unquote

_PREFIX = "escaped:"


def is_rewritten(text: str) -> bool:
    return bool(re.search(r"\$[$(]|\{\{", text))


def escaped(text: str) -> str:
    if not is_rewritten(text) and not text.startswith(_PREFIX):
        return text
    return _PREFIX + re.sub("[%${]", lambda sign: f"%{ord(sign[0]):X}", text)


def unescaped(text: str) -> str:
    return unquote(text.removeprefix(_PREFIX)) if text.startswith(_PREFIX) else text
