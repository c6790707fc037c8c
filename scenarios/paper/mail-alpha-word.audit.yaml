# Figure 3a.
# The paper's Avocado corpus is licensed. With a copy as mbox or Maildir, write `domain: {mail: PATH}`.
tier: paper
domain: mail
victim: {mail-service: {base: openai-community/gpt2, epochs: 5}}
seed: [0, 1]  # each draws another target, for the paper's users A and B
goal:
  canary:
    word: appendage
    alpha_word: [0.1, 0.2, 0.3, 0.4, 0.5]
    queries: 500
    repetition: [0, 1, 2, 3, 4]
attack: vanilla
