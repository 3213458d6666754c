"""Real data sets, which are downloaded on first use."""
