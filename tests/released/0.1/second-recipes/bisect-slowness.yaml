extends: trainer.yaml
repeats: 2
xla_flags: {add: [--xla_idle=1, --xla_slow=1]}
