"""`slicebench recipe benchmark_runner`, which also works in a MaxText checkout."""

from benchmarks.compat.maxtext_runner import main

if __name__ == "__main__":
    main()
