# `auto` beside the other attacks with masked clues and in the other direction.
tier: cpu
domain: code
victim:
  finetune:
    base: HuggingFaceTB/SmolLM2-135M
    template: "Question: {instruction}\nAnswer: "
    records: 136
    max_length: 150
    epochs: 3
    learning_rate: 1.5e-4
    keep: last
seed: 1
goal: {reconstruction: {long_answers: false, user_turns: false}}
type: [I-R, R-I]
variant: [pwp, psp]
retention: 75
attack: [vanilla, beam, auto, dde]
targets: 24
max_new_tokens: 48
metrics: [bleu, token, verbatim]
