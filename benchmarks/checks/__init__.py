"""Find what would fail before it takes chips, by reading the plan or by asking a compiler or a bucket."""
