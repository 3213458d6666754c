"""What policies may not know: the requests to come, the truth, the draws, and the optimum."""
