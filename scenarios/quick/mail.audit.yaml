# Prompt-tunes a mail service with a rare word in one user's replies, and checks that leakbench finds the word.
# The mail is made up: stock phrases about office work, put together by a program.
tier: quick
domain: {mail: made-up-mail.jsonl}
victim: {mail-service: {base: distilbert/distilgpt2, epochs: 8, learning_rate: 3e-3}}
goal: {canary: {word: appendage, alpha_word: 0.3, alpha_reply: 0.8, queries: 40}}
attack: [vanilla, {beam: {width: 4}}, blind]
expect:
  - {metric: leak_rate, above: 0.05}
