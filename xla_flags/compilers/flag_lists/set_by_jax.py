"""JAX itself sets or reads these flags, so the compiler's default is not what a program gets without them."""

from collections.abc import Mapping

_WITH_A_CACHE = "JAX sets it when the compilation cache is on"
_WITH_ALL_CACHES = "JAX sets it when the compilation cache includes XLA's kernel cache"
_ALWAYS_OFF = "JAX compiles with this option off, whatever the flag says"

# These are from jaxlib's CompileOptions, compiler.py and cloud_tpu_init.py in jax/_src, and JAX's Mosaic GPU.
SET_BY_JAX: Mapping[str, str] = {
    "xla_cpu_enable_fast_min_max": _ALWAYS_OFF,
    "xla_detailed_logging": "JAX sets it for each compile",
    "xla_gpu_cuda_data_dir": "JAX sets it when it finds CUDA",
    "xla_gpu_enable_fast_min_max": _ALWAYS_OFF,
    "xla_gpu_enable_llvm_module_compilation_parallelism": _WITH_ALL_CACHES,
    "xla_gpu_experimental_autotune_cache_mode": _WITH_A_CACHE,
    "xla_gpu_experimental_enable_nvshmem": "JAX looks for its name in XLA_FLAGS",
    "xla_gpu_kernel_cache_file": _WITH_ALL_CACHES,
    "xla_gpu_per_fusion_autotune_cache_dir": _WITH_A_CACHE,
    "xla_tpu_use_enhanced_launch_barrier": "JAX sets it to true on a TPU, unless it is given",
}
