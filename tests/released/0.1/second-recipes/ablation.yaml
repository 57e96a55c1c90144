extends: trainer.yaml
repeats: 2
env: {NEEDS: xla_needed}
xla_flags: {add: [--xla_needed=1, --xla_slow=1, --xla_idle=1]}
