extends: trainer.yaml
repeats: 2
xla_flags: {add: [--xla_a=1, --xla_backend_optimization_level=0]}
tune:
  on_off: [--xla_b=1]
  flags:
    xla_backend_optimization_level: [0, 2]
  trials: 7
  use_compiler: false
