# Cross-distillation against the attack with the weights. distill-math-membership.audit.yaml has the same victims.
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
goal: {reconstruction: {long_answers: false, user_turns: false}}
access: weights
attack: amplify
defense:
  - off
  - cross-distill
utility_records: 128
targets: 64
max_new_tokens: 48
metrics: [verbatim, near_verbatim]
