import numpy as np
import pytest

from rankgym.tasks.build import build_task


def test_the_simulator_has_kuairecs_statistics():
    task = build_task(task="KuaiRecSim")
    assert [split.shape for split in task.splits.values()] == [(846, 50), (282, 50), (283, 50)]
    relevance = np.concatenate(list(task.splits.values()))
    videos, users = relevance.mean(axis=0), relevance.mean(axis=1, keepdims=True)
    rest = relevance - videos - users + relevance.mean()
    moments = [relevance.mean(), relevance.std(), videos.std(), users.std(), rest.std()]
    assert moments == pytest.approx([0.420, 0.256, 0.156, 0.061, 0.188], abs=0.006)
    assert [np.mean(relevance == 0), np.mean(relevance == 1)] == pytest.approx(
        [0.007, 0.05], rel=0.1
    )
    percentiles = np.percentile(videos, [5, 25, 50, 75, 95])
    assert percentiles == pytest.approx([0.10, 0.34, 0.43, 0.52, 0.65], abs=0.02)
    spreads = relevance.std(axis=0)[np.argsort(videos)]
    assert [spreads[:4].mean(), spreads[-6:].mean()] == pytest.approx([0.06, 0.24], abs=0.01)
    assert (task.plan("test", slice(None)).prices > 0.05).all()


def test_seasonal_has_cycles_and_a_level_that_differs_by_episode():
    group = (
        build_task(task="Seasonal").splits["test"].reshape(200, 3, 96, 30)[..., :3].mean(axis=-1)
    )
    assert np.ptp(group.mean(axis=(0, 1))) > 0.2
    assert np.corrcoef(group[:, 0].mean(axis=1), group[:, 2].mean(axis=1))[0, 1] > 0.9


def test_shift_changes_within_the_episode():
    group = build_task(task="Shift").splits["test"].reshape(200, 300, 30)[..., :3].mean(axis=-1)
    assert group[:, -60:].mean(axis=1).std() > 5 * group[:, :60].mean(axis=1).std()


def test_sizes_are_keywords():
    market = build_task(
        task="Marketplace", n_items=90, n_providers=3, users=40, horizon=7, cutoff=4
    )
    assert (market.problem.weights.sum(axis=1).tolist(), market.problem.spec.depth) == (
        [30] * 3,
        4,
    )
    assert market.splits["test"].shape == (20, 90)
    seasonal = build_task(task="Seasonal", n_items=7, horizon=10, periods=2, test_periods=5, days=1)
    assert [split.shape for split in seasonal.splits.values()] == [(20, 7), (20, 7), (50, 7)]
    with pytest.raises(ValueError, match="takes no days"):
        build_task(task="Shift", days=2)
