"""Plumbing that the rest shares, and that knows nothing of ranking."""
