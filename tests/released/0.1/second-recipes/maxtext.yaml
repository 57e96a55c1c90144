model: llama2_7b_4096
accelerator: v6e-8
image: localhost/slicebench:test
python: /example/pods/python
output_dir: gs://example-bucket/runs
steps: 8
repeats: 2
max_restarts: 1
time_limit: 10m
grace_period: 1s
maxtext:
  profile: {first_step: 3, steps: 1}
xla_flags:
  add: [--xla_tpu_enable_data_parallel_all_reduce_opt=true]
cluster:
  context: slicebench-testbed
  kubeconfig: /example/kubeconfig
  namespace: example
  volumes:
    - {path: /example/pods, host_path: /example/pods}
  resources:
    trainer: {cpu: null, memory: null}
    proxy: {cpu: null, memory: null}
    server: {cpu: null, memory: null}
pathways:
  server_image: localhost/pathways-standin:test
  proxy_image: localhost/pathways-standin:test
matrix:
  framework: [mcjax, pathways]
