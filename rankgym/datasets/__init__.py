"""Sources of contexts: one module for each, whose `load` returns a `Dataset`."""
