"""The microbenchmark times collectives and matmuls. Only trainer.py imports more than JAX."""
