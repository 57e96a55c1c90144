extends: trainer.yaml
xla_flags: {add: [--xla_cpu_enable_fast_math=true, --xla_no_such_flag=1, --xla_backend_optimization_level=2]}
