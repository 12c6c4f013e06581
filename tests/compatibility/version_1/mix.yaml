format_version: 1
model: model
max_length: 256
pack: true
validation: 2
seed: 7
sources:
  - path: workshop.jsonl
    repeat: 1.5
  - path: general.jsonl
    name: general
    train_on: last
