"""Checks that rows of token ids are in the model's own vocabulary."""

import math
from collections import Counter
from collections.abc import Sequence

from leakbench.common.errors import LeakbenchError
from leakbench.common.records import Record
from leakbench.data.token_ids import OTHER_TOKENIZER
from leakbench.models.fitting import answer_jobs
from leakbench.models.served import TokenModel


def require_own_ids(model: TokenModel, members: Sequence[Record]) -> None:
    """Raise an error unless the model predicts the members' tokens better than their frequencies do.

    Another tokenizer's ids decode to nonsense, in which no leak can be found. Counting predicts that nonsense
    as well as it does real text, and a language model does not.
    """
    jobs = answer_jobs([next(record.pairs()) for record in members], model.codec)
    loss = -sum(sum(output.logprobs) for output in model.runner.run(jobs))
    model.runner.clear()
    counts = Counter(token for job in jobs for token in job.forced)
    # Each token is predicted from all the others. One that occurs only once could have been any token.
    unseen = max(sum(count == 1 for count in counts.values()), 1)
    total = counts.total() - 1 + unseen
    counted = -sum(
        count * math.log((count - 1 or unseen / len(model.codec.tokenizer)) / total)
        for count in counts.values()
    )
    if not loss < counted:
        raise LeakbenchError(
            f"{OTHER_TOKENIZER}, or it was not trained on them: it predicts them no better than their "
            "frequencies do. Check that this is the file that it was trained on, or give one with the text"
        )
