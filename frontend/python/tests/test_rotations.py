"""SciPy's rotations, which lean on `linalg` and on products, on these arrays and on NumPy's."""

import fusewire as fw
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

RANDOM = np.random.default_rng(0)
QUATERNIONS, VECTORS = RANDOM.normal(size=(7, 4)), RANDOM.normal(size=(7, 3))

USES = {
    "apply": lambda r, v: r.apply(v),
    "compose": lambda r, v: (r * Rotation.from_rotvec(v).inv()).as_matrix(),
    "euler angles": lambda r, _: Rotation.from_euler("zyx", r.as_euler("xyz")).as_rotvec(),
    "from a matrix": lambda r, _: Rotation.from_matrix(r.as_matrix() * 1.01).as_quat(canonical=True),
    "mean": lambda r, _: r.mean().as_matrix(),
    "align": lambda r, v: Rotation.align_vectors(r.apply(v), v)[0].as_matrix(),
}


@pytest.mark.parametrize("name", USES)
def test_rotations_match(name):
    got, wanted = (USES[name](Rotation.from_quat(xp.asarray(QUATERNIONS)), xp.asarray(VECTORS)) for xp in (fw, np))
    assert isinstance(got, fw.Array)
    np.testing.assert_allclose(np.asarray(got), wanted, atol=1e-12)
