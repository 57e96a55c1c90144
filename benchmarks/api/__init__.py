"""The functions of the Python API. `benchmarks` exports them, and each calls the same code as its command."""
