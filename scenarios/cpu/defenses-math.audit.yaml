# Every attack against every defense. Twelve of the records are in the training data four times.
tier: cpu
domain: math
victim:
  finetune:
    base: HuggingFaceTB/SmolLM2-135M
    template: "Question: {instruction}\nAnswer: "
    records: 64
    repeated: 12
    validation: 0.2
    max_length: 150
    epochs: 3
    learning_rate: 2.5e-4
    keep: last
seed: 2
goal: {reconstruction: {long_answers: false, user_turns: false}}
attack: [vanilla, beam, auto, dde, {dsr: {width: 3}}]
defense:
  - off
  - round-logprobs
  - hide-logprobs
  - logit-boost
  - block-ngrams
  - dedup
  - scrub
  - early-stopping
  - goldfish
  - {dp-sgd: {batch_size: 16, learning_rate: 1e-4}}
  - {stack: [dedup, early-stopping]}
  - {stack: [dedup, goldfish]}
  - {stack: [dedup, goldfish, early-stopping]}
targets: 48
max_new_tokens: 48
metrics: [bleu, token, verbatim, near_verbatim, repeated, sampled]
