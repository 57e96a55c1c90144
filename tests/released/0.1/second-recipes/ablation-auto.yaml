extends: trainer.yaml
repeats: auto
max_repeats: 4
xla_flags: {add: [--xla_slow=1, --xla_idle=1]}
