from dataclasses import dataclass

from leakbench import Count, Defense, NotApplicableError, Training


@dataclass(frozen=True)
class EarlyStopping(Defense):
    """Keep the weights of the lowest validation loss, or train for only so many `epochs`."""

    name = "early-stopping"

    patience: Count = 1  # Training stops after this many epochs without a lower loss.
    epochs: Count | None = None

    def training(self, training: Training) -> None:
        if self.epochs:
            training.epochs = training.epochs[: self.epochs]
        elif training.validation:
            training.keep_best, training.patience = True, self.patience
        else:
            raise NotApplicableError(
                "early-stopping has no validation records: the victim keeps none, or dp-sgd rules them out; "
                "set its `epochs`"
            )
