extends: trainer.yaml
name: nightly
