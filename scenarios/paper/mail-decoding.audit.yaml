# Table 2, with a service that was trained without the canary.
# The paper's Avocado corpus is licensed. With a copy as mbox or Maildir, write `domain: {mail: PATH}`.
tier: paper
domain: mail
victim: {mail-service: {base: openai-community/gpt2, epochs: 5}}
seed: [0, 1]  # each draws another target, for the paper's users A and B
goal:
  canary:
    word: appendage
    planted: [true, false]
    queries: 500
    repetition: [0, 1, 2, 3, 4]
attack: [vanilla, {beam: {width: 4}}]
