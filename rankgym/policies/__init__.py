"""What a policy is, and the machinery that tunes, plays and saves one."""
