extends: killed.yaml
name: auto
repeats: auto
max_repeats: 5
