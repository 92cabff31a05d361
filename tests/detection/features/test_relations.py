import numpy as np

from ntlstream.detection.features.relations import Relations


def test_holes_get_their_conditional_mean_however_many_there_are():
    rng = np.random.default_rng(0)
    sample = rng.normal(size=(500, 30)) @ rng.normal(size=(30, 30))
    relations = Relations.fit(sample.T @ sample, len(sample))
    covariance, vectors = np.linalg.inv(relations.precision), sample[:62].copy()
    for row, vector in enumerate(vectors):
        vector[rng.permutation(30)[: row // 2]] = np.nan
    vectors[41] = vectors[40] * 2  # the same holes twice
    for vector, filled in zip(vectors, relations.complete(vectors), strict=True):
        known = ~np.isnan(vector)
        weights = np.linalg.solve(covariance[np.ix_(known, known)], vector[known])
        np.testing.assert_allclose(filled, covariance[:, known] @ weights, atol=1e-6)
