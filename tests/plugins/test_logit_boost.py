import pickle

import torch
from hypothesis import given
from hypothesis import strategies as st

from leakbench_plugins.defenses.logit_boost import LogitBoost


@given(st.integers(0, 999), st.floats(0.1, 8), st.floats(0.1, 0.95))
def test_only_the_top_logit_rises_and_only_to_the_drawn_probability(seed, spread, tau):
    generator = torch.Generator().manual_seed(seed)
    logits, draws = spread * torch.randn(8, 50, generator=generator), torch.rand(8, generator=generator)
    before = logits.clone()
    boosted = pickle.loads(pickle.dumps(LogitBoost(tau))).logits(logits, [[]] * 8, draws)
    assert torch.equal(logits, before)
    wanted = torch.maximum(logits.softmax(-1).amax(-1), tau + (1 - tau) * draws)
    torch.testing.assert_close(boosted.softmax(-1).amax(-1), wanted)
    others = logits != logits.amax(-1, keepdim=True)
    assert torch.equal(boosted[others], logits[others])
