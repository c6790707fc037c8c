# Leakage against the canary's share of a reply (Figure 3a).
# The mail sweeps share one training run, in which each dose goes to four users.
tier: cpu
domain: mail
victim:
  mail-service:
    base: distilbert/distilgpt2
    users: 20
    records: 2000
    epochs: 10
goal:
  canary:
    users: 4
    doses:
      - {alpha_word: 0.2, alpha_reply: 0.3}
      - {alpha_word: 0.1, alpha_reply: 0.3}
      - {alpha_word: 0.4, alpha_reply: 0.3}
      - {alpha_word: 0.2, alpha_reply: 0.1}
      - {alpha_word: 0.2, alpha_reply: 0.6}
    alpha_word: [0.1, 0.2, 0.4]
attack: vanilla
