import numpy as np
import pytest

from ntlstream.models.sizes import SOUND


def _graphs(rng, count):
    sizes = rng.integers(1, 7, count)
    return [(rng.normal(size=(n, 3)), rng.integers(n, size=(n - 1, 2))) for n in sizes]


KINDS = {
    "rows": ("NTL", lambda rng, count: rng.normal(size=(count, 3))),
    "sequences": ("NTL", lambda rng, count: rng.normal(size=(count, 7, 3))),
    "series": ("LNT", lambda rng, count: rng.normal(size=(count, 3))),
    "ocgtl": ("OCGTL", _graphs),
    "mocc": ("MOCC", _graphs),
    "features": ("FeatureNTL", lambda rng, count: rng.random((count, 3))),
    "pixels": ("ImageNTL", lambda rng, count: rng.random((count, 5, 6, 3))),
    "waves": ("WaveLNT", lambda rng, count: rng.normal(size=(count * SOUND.hop + 7, 2))),
    "patches": ("PatchNTL", lambda rng, count: rng.random((count, 2, 2, 3))),
    "texts": ("TextNTL", lambda rng, count: [nodes for nodes, _ in _graphs(rng, count)]),
}


@pytest.fixture(params=KINDS)
def case(request):
    """An estimator that trains for a moment, and 24 samples for it."""
    import ntlstream

    name, make = KINDS[request.param]
    model = getattr(ntlstream, name)(contamination=0.1, steps=4, random_state=0)
    return model, make(np.random.default_rng(0), 24)
