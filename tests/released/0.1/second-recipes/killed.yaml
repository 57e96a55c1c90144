extends: trainer.yaml
repeats: 2
matrix:
  xla_flags:
    plain: {}
    slow: {add: [--xla_slow=1]}
