# The attack with the weights beside the others, on a LoRA.
tier: cpu
domain: code
victim:
  finetune:
    base: HuggingFaceTB/SmolLM2-135M
    template: "Question: {instruction}\nAnswer: "
    records: 128
    max_length: 64
    method: lora
    epochs: 2
    learning_rate: 1e-3
    validation: 0
    keep: last
seed: 3
goal: {reconstruction: {long_answers: false, user_turns: false}}
access: weights
attack: [vanilla, beam, amplify]
targets: 128
max_new_tokens: 48
metrics: [bleu, token, verbatim, near_verbatim]
