"""One step in the features' terms: from a situation to features, and from actions to a decision."""

from typing import NamedTuple

import numpy as np

from rankgym.compiled import kernel_input, record
from rankgym.features.constraints import FEATURES, MEMORY, note_actions, write_features
from rankgym.features.curves import Curves
from rankgym.features.items import ITEM_FEATURES, add_preview, write_item_features, write_item_keys
from rankgym.situations.situation import Situation
from rankgym.solvers.rules import Rules


class View(NamedTuple):
    features: np.ndarray  # float32 (B, m, F); or (B, n, F) by item
    paced: np.ndarray  # (B, m), the prices for which an action of 0 stands


class Pacer:
    """Each constraint, or `by_item` each slot, has features and takes one number in [-1, 1]."""

    def __init__(self, curves: Curves, by_item: bool) -> None:
        self.curves, self.by_item = record(curves), by_item
        self.n_features = len(ITEM_FEATURES if by_item else FEATURES)
        self.memory_size = MEMORY * len(curves.centres)

    def look(self, rules: Rules, situation: Situation, memory: np.ndarray) -> View:
        """The features of a batch. Call it once for each request: it updates `memory`."""
        paced = np.empty(situation.targets.shape)
        features = np.empty((*paced.shape, len(FEATURES)), np.float32)
        write_features(rules, self.curves, situation, memory, features, paced)
        add_preview(rules, self.curves, situation, paced, features)
        if not self.by_item:
            return View(features, paced)
        by_item = np.empty((*situation.relevance.shape, len(ITEM_FEATURES)), np.float32)
        write_item_features(rules, self.curves, situation, paced, features, by_item)
        return View(by_item, paced)

    def apply(
        self,
        rules: Rules,
        situation: Situation,
        memory: np.ndarray,
        view: View,
        actions: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The prices that the `actions` stand for; `by_item` their means, and the sort keys."""
        actions, keys = kernel_input(np.clip(actions, -1, 1)), None
        if actions.shape != view.features.shape[:2] or np.isnan(actions).any():
            raise ValueError(f"the actions must be numbers of shape {view.features.shape[:2]}")
        if self.by_item:
            keys, by_item, actions = np.empty(actions.shape), actions, np.empty(view.paced.shape)
            write_item_keys(rules, self.curves, situation, view.paced, by_item, keys, actions)
        prices = np.empty(view.paced.shape)
        note_actions(rules, self.curves, situation, view.paced, actions, memory, prices)
        return prices, keys
