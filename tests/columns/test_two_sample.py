import numpy as np
import pytest
from scipy import stats

from tidegate.columns import two_sample


@pytest.mark.parametrize(
    "counts", [(0, 12, 9, 12), (300, 30000, 9, 200), (40, 50, 20, 60), (5000, 10000, 5200, 10000)]
)
def test_fisher_is_twice_scipys_nearer_tail(counts):
    old, old_size, new, new_size = counts
    table = [[old, old_size - old], [new, new_size - new]]
    tail = min(stats.fisher_exact(table, side).pvalue for side in ("less", "greater"))
    assert two_sample.fisher(*counts).p_value == pytest.approx(2 * tail, rel=1e-6)


def test_chi_squared_agrees_with_scipy_once_rare_values_are_pooled():
    old, new = np.array([500.0, 3, 300, 4, 200, 2]), np.array([430.0, 2, 340, 1, 230, 3])
    pooled = [[500, 300, 200, 9], [430, 340, 230, 6]]
    assert two_sample.chi_squared(old, new).p_value == pytest.approx(
        stats.chi2_contingency(pooled).pvalue
    )
    assert two_sample.chi_squared(np.array([2.0, 1]), np.array([1.0, 2])) is None


def test_kolmogorov_smirnov_has_scipys_distance_and_a_cautious_p_value():
    random = np.random.default_rng(0)
    samples = np.sort(random.normal(0, 1, 80)), np.sort(random.normal(0.8, 1, 60))
    ours = two_sample.kolmogorov_smirnov(
        *(two_sample.Percentiles(x, np.arange(1, len(x) + 1) / len(x), len(x)) for x in samples)
    )
    exact = stats.ks_2samp(*samples)
    assert ours.distance == pytest.approx(exact.statistic)
    assert exact.pvalue <= ours.p_value <= 10 * exact.pvalue


def test_rescaled_is_scipys_t_test_of_the_logarithms():
    samples = np.array([1.0, 3, 9, 20, 25]), np.array([-900.0, 80, 300, 2000])
    ours = two_sample.rescaled(
        *(two_sample.Percentiles(x, np.arange(1, len(x) + 1) / len(x), len(x)) for x in samples)
    )
    assert ours == pytest.approx(stats.ttest_ind(*(np.log(np.abs(x)) for x in samples)).pvalue)
