"""Training episodes in which each constraint, or each item, is an env of its own."""
