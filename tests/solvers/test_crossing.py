import numpy as np
import pytest
from scipy.sparse import csr_array

from ordinate.solvers.mixed.factor import Crossing


@pytest.mark.parametrize("share", [0.02, 0.9], ids=["looked up", "multiplied"])
def test_quadratic_forms_equal_the_dense_ones(share):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(2, 200, 120)) * (rng.random((2, 200, 120)) < share)
    inverse = np.cov(rng.normal(size=(120, 300)))
    found = Crossing(None, inverse, 0.0).forms(csr_array(left), csr_array(right))
    assert found == pytest.approx(np.diag(left @ inverse @ right.T), abs=1e-12)
