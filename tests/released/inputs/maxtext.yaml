model: llama3_1_8b_8192
image: example.com/maxtext:1
accelerator: v6e-256
slices: 2
output_dir: gs://bucket/out
maxtext: {hlo_dump: true, profile: {first_step: 4, steps: 2}}
