"""What a policy may know, and the two observations that encode it."""
