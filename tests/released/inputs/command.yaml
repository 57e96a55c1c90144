command: [python3, train.py, "--out={output_dir}", "a b $HOME $(HOME)"]
image: example.com/own:1
accelerator: v5p-16
steps: 7
libtpu: 0.0.46
source: code
setup: [export READY=1]
after: [echo done]
max_restarts: 2
fatal_exit_codes: [3, 4]
time_limit: 2h
grace_period: 45s
env:
  PLAIN: text
  FROM_SHELL: {from_env: WORD}
  FROM_SECRET: {secret: tokens, key: hub}
cluster:
  namespace: team
  queue: main
  priority: high
  service_account: trainers
  image_pull_secrets: [registry]
  reservation: ours
  node_selector: {pool: a}
  host_network: false
  resources: {trainer: {memory: 32Gi}}
  pod_patch: {trainer: {metadata: {labels: {team: a}}}}
  volumes:
    - {path: /results, pvc: results}
    - {path: /data, bucket: data, read_only: true}
    - {path: /scratch, host_path: /mnt/scratch}
