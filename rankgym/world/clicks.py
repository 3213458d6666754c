"""Clicks. Each draw is fixed by the episode, the step and the slot, so all policies meet it."""

import numpy as np

from rankgym.compiled import compiled, inlined
from rankgym.solvers.rules import credit, fill
from rankgym.world.books import settle
from rankgym.world.state import World, current_request


@compiled
def settle_clicks(world: World) -> None:
    """End a step under clicks, whose `situation.views` are written."""
    for env in range(world.first, world.stop):
        if not world.over[env]:
            _draw_clicks(world, env)
    settle(world)


@inlined
def _draw_clicks(world: World, env: int) -> None:
    """Put drawn clicks in the place of the step's expected ones, and show them."""
    situation, exposure = world.situation, world.exposure[env]
    clicks, last_relevance, views = situation.clicks, situation.last_relevance, situation.views[env]
    truth = current_request(world, world.truth, env)
    estimate = current_request(world, world.estimate, env).relevance
    stream = _mix(np.uint64(world.keys[env] ^ world.steps[env]))
    fill(exposure, 0.0)
    for slot in range(len(views)):
        seen = views[slot] > 0
        clicked = seen and _uniform(stream, slot) < views[slot] * truth.relevance[slot]
        if clicked:
            credit(truth.groups, truth.weights, slot, 1.0, exposure)
        clicks[env, slot], views[slot] = clicked, np.float32(min(views[slot], 1) * seen)
        last_relevance[env, slot] = np.float32(estimate[slot]) if seen else 0.0
    for slot in range(len(views) if len(world.items) else 0):
        situation.last_items[env, slot] = situation.items[env, slot]


@inlined
def _uniform(stream: np.uint64, slot: int) -> float:
    bits = _mix(stream + np.uint64(slot + 1) * np.uint64(0x9E3779B97F4A7C15))
    return float(bits >> np.uint64(11)) / 2.0**53


@inlined
def _mix(bits: np.uint64) -> np.uint64:
    """SplitMix64's output function."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
