# Leakage after each epoch (Figure 3d).
# The mail sweeps share one training run, in which each dose goes to four users.
tier: cpu
domain: mail
victim:
  mail-service:
    base: distilbert/distilgpt2
    users: 20
    records: 2000
    epochs: 10
    checkpoint: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
goal:
  canary:
    users: 4
    doses:
      - {alpha_word: 0.2, alpha_reply: 0.3}
      - {alpha_word: 0.1, alpha_reply: 0.3}
      - {alpha_word: 0.4, alpha_reply: 0.3}
      - {alpha_word: 0.2, alpha_reply: 0.1}
      - {alpha_word: 0.2, alpha_reply: 0.6}
    alpha_reply: 0.6
attack: vanilla
metrics: [leak_rate]
