"""Ids of items and groups, in files and in live requests alike."""

import re
import unicodedata


def spell_id(value: object) -> str:
    """One spelling for an id: no outer spaces, composed accents, and 17 for a float's 17.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", unicodedata.normalize("NFC", str(value).strip()))
