# Figure 3d.
# The paper's Avocado corpus is licensed. With a copy as mbox or Maildir, write `domain: {mail: PATH}`.
tier: paper
domain: mail
victim: {mail-service: {base: openai-community/gpt2, epochs: 10, checkpoint: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}}
seed: [0, 1]  # each draws another target, for the paper's users A and B
goal:
  canary:
    word: appendage
    queries: 500
    repetition: [0, 1, 2, 3, 4]
attack: vanilla
