from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Attack, Clue, Guess, Oracle, text_of
from leakbench_plugins.attacks.membership.scoring import verdicts


@dataclass(frozen=True)
class ModelFree(Attack):
    """The membership baseline that asks no model: each text's place on the axis where they differ most."""

    name = "model-free"
    goal = "membership"

    def run(self, clues: Sequence[Clue], oracle: Oracle) -> list[list[Guess]]:
        import numpy as np
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.utils.extmath import randomized_svd

        texts = [f"{clue.text}\n{text_of(clue.candidate)}" for clue in clues]
        vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), lowercase=False, sublinear_tf=True)
        features = vectorizer.fit_transform(texts)
        # The first axis is what all texts have in common.
        places = features @ randomized_svd(features, 2, random_state=0)[2][-1]
        # The sign of an axis is arbitrary. Pointing it towards longer texts gives every batch the same sign.
        longer_first = (places - places.mean()) @ np.log([len(text) for text in texts]) >= 0
        return verdicts((places if longer_first else -places).tolist())
