description: Collectives by message size and matmuls by size, in JAX. For a slice, add --set accelerator=v6e-16 and an image.
trainer: microbenchmark
accelerator: cpu-1x4
metrics:
  bandwidth:                # bus bandwidth, with labels such as all_reduce-4MiB
    pattern: 'collective (?P<label>\S+): .*busbw=(?P<value>\S+) GB/s'
    unit: GB/s
    better: higher
  matmul:                   # for each JAX device, with labels such as 512
    pattern: 'matmul (?P<label>\d+): .*rate=(?P<value>\S+) TFLOP/s'
    unit: TFLOP/s
    better: higher
compare_by: bandwidth
