"""Compare trials with each other, and runs over time."""
