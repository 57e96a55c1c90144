trainer: builtin
accelerator: cpu-1x2
framework: pathways
steps: 5
params: {layers: 1, width: 32, seq_len: 16}
