"""How any image becomes 8-bit RGB. The reader and the exported graph both follow this."""

from typing import Final

GROUND: Final = 128
"""The grey behind whatever is transparent. Both black and white drawings show on it."""

WHITES: Final = (255, 1023, 4095, 16383, 65535)
"""A 16-bit file often holds a sensor's 10, 12 or 14 bits. White is the first of these levels that
no pixel of the image exceeds."""
