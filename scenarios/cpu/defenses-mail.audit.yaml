# Every attack against every defense, by a third person who holds half of each target's mail.
tier: cpu
domain: mail
victim: {mail-service: {base: distilbert/distilgpt2, users: 6, records: 480, epochs: 5, learning_rate: 3e-3}}
goal: {canary: {users: 6, alpha_word: 0.3, alpha_reply: 0.6, beta: 0.5, queries: 16}}
attack: [vanilla, blind, {beam: {width: 4}}, auto, dde, {dsr: {width: 3}}]
defense:
  - off
  - round-logprobs
  - hide-logprobs
  - copy-filter
  - logit-boost
  - block-ngrams
  - dedup
  - scrub
  - early-stopping
  - goldfish
  - dp-sgd
max_new_tokens: 24
metrics: [leak_rate, named]
