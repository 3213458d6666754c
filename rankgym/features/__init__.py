"""Features with memory, and actions in the same terms, which mean the same on any task."""
