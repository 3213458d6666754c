"""Running tasks x costs x policies x seeds, and storing each run as it finishes."""
