trainer: axlearn
accelerator: cpu-1x2
steps: 5
mesh: {data: -1, fsdp: 2}
params: {trainer_prng_seed: 1}
axlearn: {module: text.gpt.c4_trainer, config: fuji-test-v1, data_dir: FAKE, launcher: axlearn_standin}
