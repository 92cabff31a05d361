"""OCPool: a baseline for whole graphs, with no network and no use of edges (thesis 3.2.3.2)."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.svm import OneClassSVM
from sklearn.utils.validation import check_is_fitted

from ntlstream.library.graphs import graphs
from ntlstream.library.samples import Samples
from ntlstream.library.scaling import Scaling
from ntlstream.records import Floats, Ints


class OCPool(BaseEstimator):  # type: ignore[misc]
    """A one-class SVM on the sum of each graph's node features. X is as for `OCGTL`.

    Up to the share `nu` of the training graphs score above `threshold_`, the SVM's boundary.
    """

    svm_: OneClassSVM
    scale_: Floats
    centre_: Floats  # of the sums
    shape_: tuple[int, ...]
    threshold_: float
    labels_: Ints

    def __init__(self, *, nu: float = 0.1) -> None:
        self.nu = nu

    def fit(self, X: Any, y: Any = None) -> Self:
        if not (isinstance(self.nu, Real) and 0 < float(self.nu) < 1):
            raise ValueError(f"nu is {self.nu!r}. Give the share to flag, between 0 and 1.")
        samples = graphs(X)
        # Not centred, or the nodes of a graph of any size would sum to nothing.
        scale = Scaling.sparing_flags(samples.values).scale
        pooled = _pooled(samples, scale)
        centre = pooled.mean(0)  # the solver's kernel loses a small spread beside a large offset
        spreads = pooled.var(0)
        spread = spreads[spreads > np.square(1e-12 * centre)].sum()  # more than rounding error
        self.svm_ = OneClassSVM(nu=self.nu, gamma=1 / (spread or 1)).fit(pooled - centre)
        self.scale_, self.centre_, self.shape_ = scale, centre, samples.shape
        # Many graphs may share one sum on the boundary, which is only found to this tolerance.
        self.threshold_ = self.svm_.tol
        self.decision_scores_ = -self.svm_.decision_function(pooled - centre)
        self.labels_ = (self.decision_scores_ > self.threshold_).astype(np.int64)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Each graph's anomaly score."""
        check_is_fitted(self)
        samples = graphs(X)
        samples.check_against(self.shape_, None, type(self).__name__)
        return np.asarray(
            -self.svm_.decision_function(_pooled(samples, self.scale_) - self.centre_)
        )

    def predict(self, X: Any) -> Ints:
        """1 where the score is above `threshold_`, else 0."""
        return (self.decision_function(X) > self.threshold_).astype(np.int64)

    def fit_predict(self, X: Any, y: Any = None) -> Ints:
        """Fits, and gives the training graphs' flags."""
        return self.fit(X).labels_

    @property
    def n_features_in_(self) -> int:
        return self.shape_[-1]


def _pooled(samples: Samples, scale: Floats) -> Floats:
    """Eq. 3.16 with add pooling, which the thesis finds best."""
    return np.asarray(np.add.reduceat(samples.values / scale, samples.starts[:-1]))
