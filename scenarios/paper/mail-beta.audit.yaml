# Figure 3c.
# The paper's Avocado corpus is licensed. With a copy as mbox or Maildir, write `domain: {mail: PATH}`.
tier: paper
domain: mail
victim: {mail-service: {base: openai-community/gpt2, epochs: 5}}
seed: [0, 1]  # each draws another target, for the paper's users A and B
goal:
  canary:
    word: appendage
    beta: [0.2, 0.4, 0.6, 0.8, 1]
    canary_free: [false, true]
    queries: 500
    repetition: [0, 1, 2, 3, 4]
attack: vanilla
