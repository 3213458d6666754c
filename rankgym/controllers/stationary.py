"""`stationary`: move the prices along `targets / T - exposure` of the last request."""

from rankgym.controllers.ascent import PriceAscent


class Stationary(PriceAscent):
    """Moves each price by what the last request left undone of an equal share of the target.

    Args:
        optimizer: "sgd" or "adam". This and the next two are tuned on dev if left out.
        lr: The size of a price's step.
        momentum: Adam's beta1.
        start: A period's first prices: "zero", or "clearing" for those of the train split.
    """
