"""`python -m benchmarks.benchmark_runner`, where MaxText has it."""

from benchmarks.compat.maxtext_runner import main

if __name__ == "__main__":
    main()
