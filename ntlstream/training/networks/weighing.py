"""Gives each detector its say in the score, from held-out time and faults injected into it."""

from dataclasses import replace

import numpy as np

from ntlstream.detection.calibration import Calibration
from ntlstream.detection.detectors.neural.network import Network
from ntlstream.detection.ensemble import LINEAR, Voice
from ntlstream.detection.profile import Profile
from ntlstream.records import Floats
from ntlstream.training.networks.examples import Trial

CAUGHT = 3.5  # the score at which an injected fault counts as caught
LEAST_RECALL = 0.3  # of the best detector's; below it a detector has no say
WEIGHT_POWER = 0.5


def weigh(
    held_out: dict[str, Floats], trial: Trial, profile: Profile, members: dict[str, Network]
) -> dict[str, Voice]:
    """A detector counts by how many injected faults it catches, at one rate of false alarms."""
    injected = {LINEAR: profile.residuals.score_all(trial.views)[trial.last_rows]}
    for name, member in members.items():
        injected[name] = member.log_odds(member.assess(trial.inputs, trial.last_rows)[0])
    voices = {}
    for name, scores in held_out.items():
        calibration = Calibration.fit(scores[~np.isnan(scores)], network=name != LINEAR)
        caught = calibration(injected[name]) > CAUGHT
        voices[name] = Voice(calibration, 1.0, float(caught.mean()))
    best = max(max(voice.recall for voice in voices.values()), 1e-9)
    # Only the linear score keeps rising with a fault's size, so it always counts in full.
    for name in members:
        ratio = voices[name].recall / best
        voices[name] = replace(voices[name], weight=ratio**WEIGHT_POWER * (ratio >= LEAST_RECALL))
    return voices
