"""The lines that JAX prints about its persistent compile cache."""

KEY = "5b79e69e" * 8
STEP = "jit_train_step"
HELPER = "jit__threefry_seed"
NO_ETILS = "RuntimeError: Please install the `etils[epath]` package to specify a cache directory"


def hit(program=STEP):
    return f"DEBUG:2027-01-02 03:03:05,494:jax._src.lru_cache:106: Cache hit for key: '{program}-{KEY}'"


def miss(program=STEP):
    return f"I0102 03:02:39.172131 139641373072256 lru_cache.py:103] Cache miss for key: '{program}-{KEY}'"


def error(action, program=STEP, reason=NO_ETILS):
    return f"compiler.py:756: UserWarning: Error {action} persistent compilation cache entry for '{program}': {reason}"
