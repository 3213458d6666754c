"""Scoring policies against the oracle: one at a time, in a benchmark, and in a report."""
