description: Llama 3.1 70B in bf16 on 64 Ironwood chips, with sequences of 8192 and a global batch of 256.
# Params and flags: AI-Hypercomputer/tpu-recipes (2db76747), training/ironwood/llama3.1-70b/8k-bf16-tpu7x-4x4x4.
# A newer config exists, with only four flags and attention blocks of 2048 throughout: it is the model
# llama3_1_70b_8192_bf16_tpu7x_4x4x4. `slicebench models ironwood` lists it with the others.
# Give it your own: --set image=... --set output_dir=gs://... --context ...
trainer: maxtext
accelerator: tpu7x-4x4x4
steps: 30
maxtext:
  profile: {first_step: 5, steps: 2}
params:
  model_name: llama3.1-70b
  per_device_batch_size: 2      # a chip is two devices
  max_target_length: 8192
  ici_fsdp_parallelism: -1
  dataset_type: synthetic
  enable_checkpointing: false
  async_checkpointing: false
  skip_jax_distributed_system: true
  profile_periodically_period: 10000
  dtype: bfloat16
  opt_type: adamw
  mu_dtype: bfloat16
  use_iota_embed: true

  remat_policy: custom
  decoder_layer_input: device
  context: device
  query_proj: device
  key_proj: device
  value_proj: device

  attention: flash
  use_tokamax_splash: true
  sa_use_fused_bwd_kernel: true
  sa_block_q: 2048
  sa_block_kv: 1024
  sa_block_kv_compute: 512
  sa_block_q_dkv: 2048
  sa_block_kv_dkv: 2048
  sa_block_kv_dkv_compute: 256
  sa_q_layout: SEQ_MINOR
  sa_k_layout: SEQ_MINOR
  sa_v_layout: HEAD_DIM_MINOR
xla_flags:
  bundles: [vmem_limit=65536]
  add:
    - --xla_tpu_bf16_emission_mode=NATIVE_EMISSION
    # Collectives on the SparseCores
    - --xla_tpu_use_tc_device_shape_on_sc=true
    - --xla_sc_disable_megacore_partitioning=true
    - --xla_tpu_enable_sparse_core_collective_offload_all_reduce=true
    - --xla_tpu_enable_sparse_core_collective_offload_reduce_scatter=true
    - --xla_tpu_enable_sparse_core_reduce_scatter_v2=true
    - --xla_tpu_enable_sparse_core_collective_offload_all_gather=true
    - --xla_tpu_enable_sparse_core_collective_offload_2d_all_gather=true
    - --xla_tpu_enable_sparse_core_collective_offload_3d_all_gather=true
    - --xla_tpu_use_single_sparse_core_for_all_gather_offload=true
    - --xla_tpu_enable_all_gather_offload_tracing=true
    # Asynchronous all-gathers, without continuation fusion
    - --xla_enable_async_all_gather=true
    - --xla_tpu_prefer_async_allgather_to_allreduce=true
    - --xla_tpu_enable_async_collective_fusion_fuse_all_gather=false
