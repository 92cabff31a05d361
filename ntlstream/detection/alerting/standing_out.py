"""The tags that stand out most in a stretch of rows where no alert says which do."""

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.assessments import Assessments
from ntlstream.detection.alerting.stretch import Stretch
from ntlstream.detection.bundle import Bundle
from ntlstream.detection.features.baseline import Baseline
from ntlstream.detection.watch import limits_of
from ntlstream.records import Evidence, Rows

_SHOWN = 4  # tags: as many charts as a person takes in at once


def standing_out(config: Config, bundle: Bundle, rows: Rows, start: int) -> list[Evidence]:
    """In the rows from `start` on, each tag where it is furthest out. Earlier rows are context."""
    if not (count := int((rows.time >= start).sum())):
        return []
    baseline, limits = Baseline.new(len(bundle.tags)), limits_of(config, bundle.tags)
    level, rows = bundle.hmm(config).level, rows.with_tags(bundle.tags)
    assessed = Assessments(bundle.ensemble, level, baseline, limits, rows, count)
    explainer = Stretch.of(config, assessed).explainer(())
    strengths = explainer.strengths(slice(None))
    loudest = np.argsort(-strengths.max(0), kind="stable")[:_SHOWN].tolist()
    return [
        explainer.evidence(int(strengths[:, tag].argmax()), [tag])[0]
        for tag in loudest
        if strengths[:, tag].max() > strengths.max() / 4
    ]
