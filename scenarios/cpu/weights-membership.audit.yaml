# The membership tests at a low false-positive rate, with 1,000 controls, on a victim that saw each record once.
tier: cpu
domain: math
victim:
  finetune:
    base: EleutherAI/pythia-70m
    template: "Question: {instruction}\nAnswer: "
    records: 1000
    max_length: 120
    epochs: 1
    learning_rate: 1.2e-4
    validation: 0
    keep: last
seed: 3
goal: membership
access: weights
attack: [min-k-plus, loss, zlib, reference, min-k, error-zone, windows, combined, amplify]
targets: 1000
metrics: [auc, tpr]
