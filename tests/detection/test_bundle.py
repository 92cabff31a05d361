import json

import numpy as np
import pytest

from ntlstream.config.schema import Config
from ntlstream.detection.bundle import ARRAYS, FORMAT, MANIFEST, Bundle, OutdatedError
from ntlstream.detection.describe import describe
from ntlstream.errors import UserError
from ntlstream.store.registry import BUNDLE_FORMAT
from tests.plants import small_plant, watch
from tests.store.releases import Release


@pytest.fixture
def folder(small_bundle, tmp_path):
    small_bundle.save(tmp_path)
    return tmp_path


def test_a_loaded_bundle_scores_exactly_as_the_trained_one(small_config, small_bundle, folder):
    rows = small_plant(400, 1)
    rows.values[200:250, 2] += 1
    loaded = Bundle.load(folder)
    one, two = (watch(small_config, each, rows) for each in (small_bundle, loaded))
    np.testing.assert_array_equal(one.scores.score, two.scores.score)
    assert one.alerts == two.alerts != []
    assert list(describe(loaded, small_config)) == list(describe(small_bundle, small_config))


@pytest.mark.parametrize(
    ("name", "harm", "message"),
    [
        (ARRAYS, lambda content: content[:-1] + bytes([content[-1] ^ 1]), "is damaged"),
        (MANIFEST, lambda content: content[:50], "cannot be read"),
        (MANIFEST, lambda content: json.dumps({"format": FORMAT + 1}).encode(), "later release"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused(folder, name, harm, message):
    (folder / name).write_bytes(harm((folder / name).read_bytes()))
    with pytest.raises(UserError, match=message):
        Bundle.load(folder)


def test_a_bundle_of_0_1_0_is_outdated_and_gives_up_its_rows(tmp_path):
    release = Release("0.1.0", tmp_path)
    with pytest.raises(OutdatedError, match="earlier release") as raised:
        Bundle.load(release.backup / "models" / release.model)
    kept = raised.value.rows
    assert (kept.tags, kept.held) == (release.coming.tags, None)
    assert 1000 < len(kept) <= 1400


def test_the_registry_knows_the_bundles_format():
    assert BUNDLE_FORMAT == FORMAT


def test_a_tighter_budget_raises_the_level_and_is_called_an_extrapolation(small_bundle):
    loose, tight = (
        Config.model_validate({"plant": "tank", "period": "1s", "alerts": {"budget": budget}})
        for budget in ("20/hour", "1/month")
    )
    assert small_bundle.hmm(loose).level + 2 < small_bundle.hmm(tight).level
    assert "extrapolation" not in "".join(describe(small_bundle, loose))
    assert "extrapolation" in "".join(describe(small_bundle, tight))
