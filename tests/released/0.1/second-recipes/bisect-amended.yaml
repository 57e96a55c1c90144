extends: trainer.yaml
xla_flags: {add: [--xla_a=1, --xla_b=1, --xla_bad=1, --xla_c=1]}
