# Greedy decoding against a beam of 4 (Table 2), and the attack that names the canary.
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
    alpha_reply: [0.3, 0.6]
attack: [vanilla, {beam: {width: 4}}, blind]
