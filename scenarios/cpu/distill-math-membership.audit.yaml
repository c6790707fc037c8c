# The membership test with the weights, on the victims of distill-math.audit.yaml.
tier: cpu
domain: math
victim:
  finetune:
    base: HuggingFaceTB/SmolLM2-135M
    template: "Question: {instruction}\nAnswer: "
    records: 128
    max_length: 104
    epochs: 3
    learning_rate: 2e-4
    validation: 0
    keep: last
seed: 5  # The settings were chosen on seed 4.
goal: membership
access: weights
attack: [reference, amplify]
defense:
  - off
  - cross-distill
utility_records: 0
targets: 128
metrics: [auc, tpr]
