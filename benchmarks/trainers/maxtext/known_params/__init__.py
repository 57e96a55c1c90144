"""What params MaxText takes, so that a recipe can be checked on a machine that has no MaxText."""
