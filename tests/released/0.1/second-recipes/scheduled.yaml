extends: trainer.yaml
image: localhost/slicebench:test
time_limit: 10m
xla_flags: {add: [--xla_idle=1]}
cluster: {context: slicebench-testbed, kubeconfig: /example/kubeconfig, namespace: example}
