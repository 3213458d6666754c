"""The largest inputs that rankgym takes. Past them it refuses before it allocates."""

LIMITS = {
    "items": 10_000_000,
    "constraints": 10_000,
    "steps": 1_000_000,
    "cells": 250_000_000,
    "bytes": 2_000_000_000,
    "items for matrix actions": 2_000,
}


def check_limit(name: str, size: int, subject: str) -> None:
    """Refuse a `subject` whose `size` is past the limit called `name`."""
    if size > LIMITS[name]:
        raise ValueError(f"{subject}: {size:,} is past the limit of {LIMITS[name]:,} {name}")
