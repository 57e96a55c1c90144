command: [sh, train.sh]
source: code
repeats: 2
steps: 4
output_dir: /tmp/example
