extends: maxtext.yaml
framework: pathways
max_restarts: 3
cluster: {queue: main, priority: high, head_node_pool: heads, volumes: [{path: /data, bucket: data}]}
pathways:
  server_image: example.com/server:1
  worker_image: example.com/worker:1
  proxy_image: example.com/proxy:1
  colocated_python_image: example.com/sidecar:1
  elastic_slices: 1
  max_slice_restarts: 6
  scratch: gs://bucket/scratch
  params: {per_device_batch_size: 1}
role_env: {worker: {FOR_WORKER: 1}, proxy: {FOR_PROXY: 2}, server: {FOR_SERVER: 3}}
xla_flags:
  add: [--megascale_grpc_num_channels=32, --xla_dump_to=/tmp/dumps]
  trainer: {add: --xla_for_trainer=1}
  proxy: {add: --for_proxy=1}
  server: {add: --for_server=1}
  worker: {add: --for_worker=1}
