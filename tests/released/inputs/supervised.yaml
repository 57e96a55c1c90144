extends: small.yaml
time_limit: 1h
env: {FROM_SHELL: {from_env: WORD}}
cluster: {queue: main, image_pull_secrets: [registry], volumes: [{path: /results, pvc: results}]}
