"""Ids of items and groups, in files and in live requests alike."""

import re
import unicodedata
from decimal import Decimal
from uuid import UUID


def spell_id(value: object) -> str:
    """One spelling for an id: no outer spaces, composed accents, and 17 for a float's 17.0."""
    if isinstance(value, Decimal):
        value = re.sub(r"\.0*$", "", f"{value:f}")
    elif isinstance(value, bytes):
        value = _spell_bytes(value)
    return re.sub(r"^(\d+)\.0$", r"\1", unicodedata.normalize("NFC", str(value).strip()))


def _spell_bytes(value: bytes) -> str:
    """As text if it is that; else as a UUID if it has that length; else in hexadecimal."""
    text = value.decode(errors="surrogateescape")
    if text.isprintable() and text == text.strip():
        return text
    return str(UUID(bytes=value)) if len(value) == 16 else value.hex()
