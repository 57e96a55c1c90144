"""The recipe's keys, grouped by topic."""
