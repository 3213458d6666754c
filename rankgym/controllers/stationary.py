"""`stationary`: move the prices along `targets / T - exposure` of the last request."""

from rankgym.controllers.ascent import PriceAscent


class Stationary(PriceAscent):
    """Asks each request for an equal share of the targets. Its settings are `PriceAscent`'s."""
