extends: trainer.yaml
image: localhost/slicebench:test
repeats: 2
steps: 10
env: {STARTS_FILE: /tmp/starts, HOLD_AT: 1}
cluster: {context: slicebench-testbed, kubeconfig: /example/kubeconfig, namespace: example}
