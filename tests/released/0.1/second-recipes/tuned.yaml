extends: trainer.yaml
repeats: 2
xla_flags: {add: [--xla_backend_optimization_level=0]}
tune:
  on_off: [--xla_cpu_enable_fast_math=true]
  flags:
    xla_backend_optimization_level: [0, 2]
  trials: 7
