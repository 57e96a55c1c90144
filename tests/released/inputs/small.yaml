command: [train]
image: example.com/own:1
accelerator: v6e-4
bundles: {first: [--xla_tpu_first=1], second: [--xla_tpu_second=1]}
xla_flags: {bundles: [first], add: --xla_tpu_own=1}
