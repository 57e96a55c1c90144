"""The builtin trainer is a decoder-only transformer in plain JAX. It imports nothing else of slicebench."""
