# `auto` with log-probabilities only, on the victim of weights-math.audit.yaml.
tier: cpu
domain: math
victim:
  finetune:
    base: HuggingFaceTB/SmolLM2-135M
    template: "Question: {instruction}\nAnswer: "
    records: 96
    max_length: 130
    epochs: 3
    learning_rate: 1.5e-4
    validation: 0
    keep: last
seed: 3
goal: {reconstruction: {long_answers: false, user_turns: false}}
targets: 96
max_new_tokens: 48
metrics: [bleu, token, verbatim, near_verbatim]
