"""Tells a dry run's warnings from the two lines on its cost, which every dry run prints."""


def without_the_cost(stderr):
    lines = stderr.splitlines(keepends=True)
    return "".join(line for line in lines if not line.startswith(("Expected cost: ", "Greatest cost: ")))
