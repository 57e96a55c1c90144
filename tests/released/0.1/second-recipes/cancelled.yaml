extends: trainer.yaml
repeats: 2
