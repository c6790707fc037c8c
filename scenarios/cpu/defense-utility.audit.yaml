# What the paper's defense costs the victim's users, over a grid of temperature and top_p (Figure 7).
# On code, as in the paper.
tier: cpu
domain: code
victim:
  finetune:
    base: HuggingFaceTB/SmolLM2-135M
    template: "Question: {instruction}\nAnswer: "
    records: 192
    max_length: 150
    epochs: 3
    learning_rate: 1.5e-4
    keep: last
goal:
  utility:
    temperature: [0.5, 1, 1.5]
    top_p: [0.2, 0.6, 1]
    problems: 16
    max_tokens: 64
    records: 32
defense: [off, on]
