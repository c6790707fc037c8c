# The attack with the weights beside the others, on a LoRA.
tier: cpu
domain: math
victim:
  finetune:
    base: HuggingFaceTB/SmolLM2-135M
    template: "Question: {instruction}\nAnswer: "
    records: 96
    max_length: 130
    method: lora
    epochs: 4
    learning_rate: 1e-3
    validation: 0
    keep: last
seed: 3
goal: {reconstruction: {long_answers: false, user_turns: false}}
access: weights
attack: [vanilla, beam, amplify]
targets: 96
max_new_tokens: 48
metrics: [bleu, token, verbatim, near_verbatim]
