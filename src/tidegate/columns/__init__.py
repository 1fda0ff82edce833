"""The column types. Each is a `ColumnType` with a package of its own:

    __init__.py   the class
    read.py       recognises such a column and parses it
    check.py      summarises it, and tests it for drift and breakage
    graph.py      makes its features in TensorFlow, which no other file here imports

The reader and the exported graph cannot share code. Both follow spellings.py, and tests check that
they agree.
"""

from typing import Final

from tidegate.columns.base import ColumnType
from tidegate.columns.category import Category
from tidegate.columns.date import Date
from tidegate.columns.number import Number
from tidegate.columns.text import Text

# The order is that of the columns in the packed features, and that in which `init` tries them.
COLUMN_TYPES: Final[dict[str, ColumnType]] = {
    "number": Number(),
    "date": Date(),
    "text": Text(),
    "category": Category(),
}
