"""Each module here defines the recipe's keys for one topic."""
