trainer: maxtext
image: example.com/maxtext:1
accelerator: h100-80gb-8
slices: 2
params: {model_name: llama2-7b, dataset_type: synthetic, ici_fsdp_parallelism: 8, dcn_data_parallelism: 2}
xla_flags: {add: --xla_gpu_enable_latency_hiding_scheduler=true}
