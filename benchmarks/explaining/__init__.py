"""Say why: where a step's time goes, and in which part of it, and of the compiled program, two sides differ."""
