"""How each policy is drawn. One of rankgym's own has the same colour in every report."""

import itertools
from typing import Any

import pandas as pd

Styles = dict[str, dict[str, Any]]

_COLOURS = {
    "unconstrained": "#8c8c8c",
    "logged": "#b5a27a",
    "fixed-price": "#8c564b",
    "proportional": "#a8a91c",
    "myopic": "#17becf",
    "stationary": "#1f77b4",
    "predictive": "#9467bd",
    "cost-aware": "#e377c2",
    "lookahead": "#2ca02c",
    "pretrained": "#e6ab02",
    "ppo": "#ff7f0e",
}
_SPARE = ("#d62728", "#1b1f8a", "#00695c", "#7b1064", "#6b4f00", "#fa8072", "#4f6d7a", "#7fbf7f")
_MARKERS = "osD^vP<>X"
_DASHES = ("-", (0, (4, 1.5)), (0, (4, 1.5, 1, 1.5)), (0, (1.5, 1)))


def policy_styles(table: pd.DataFrame) -> Styles:
    """For a table's policies. `name (variant)` keeps the colour of `name`, with other dashes."""
    styles: Styles = {}
    colours, spare, markers = dict(_COLOURS), itertools.cycle(_SPARE), itertools.cycle(_MARKERS)
    variants: dict[str, int] = {}
    for policy in table.loc[~table["is_oracle"], "policy"].unique():
        family = str(policy).partition(" (")[0]
        if family not in colours:
            colours[family] = next(spare)
        variants[family] = variants.get(family, 0) + (policy != family)
        dashes = _DASHES[variants[family] % len(_DASHES) if policy != family else 0]
        styles[policy] = {"color": colours[family], "linestyle": dashes, "marker": next(markers)}
    for policy in table.loc[table["is_oracle"], "policy"].unique():
        styles.setdefault(policy, {"color": "black", "linestyle": "--", "marker": "x"})
    return styles
