"""The command lines of MaxText's benchmarks and of xpk. Each turns its options into layers, and calls `launch`."""
