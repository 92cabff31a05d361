"""Adds tones to generated sound, and measures LNT beside CPC alone (thesis 3.1.3.5).

python -m tools.thesis.waves
"""

from collections import defaultdict
from collections.abc import Callable

import click
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.covariance import LedoitWolf
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM
from torch import Tensor

from ntlstream import WaveLNT
from ntlstream.library.exposure import Exposure
from ntlstream.library.samples import Samples
from ntlstream.models.lnt import Encoded
from ntlstream.models.sizes import SOUND
from ntlstream.records import Flags, Floats
from tools.thesis.sound import pump, tones, voice

TRAINING, JUDGED = 60, 60  # seconds
LOUDNESS = (0.5, 1.0)  # a tone's RMS, where the sound's is 1
RUNS = 3
_TUNING_SEED = 100
_SPECTRUM = 512  # samples


class Cpc(WaveLNT):
    """The same encoder and schedule, with no DDCL."""

    def _loss(self, samples: Samples, exposure: Exposure) -> Tensor:
        return self._cpc(samples, exposure)

    @torch.no_grad()
    def encode(self, wave: Floats) -> Encoded:
        samples = self._scaled(wave)
        return self.network_.encode(self._tamed(self._windows(samples, np.arange(len(samples)))))

    def numerator(self, wave: Floats) -> Floats:
        """Minus the logarithm of eq. 3.1, summed over horizons."""
        z, predictions = self.encode(wave)
        return -(predictions * z[:, :, None]).sum((1, 2, 3)).numpy()


def _baselines(history: Floats, seed: int) -> dict[str, Callable[[Floats], Floats]]:
    cpc = Cpc(random_state=seed).fit(history)
    svm = make_pipeline(StandardScaler(), OneClassSVM(nu=0.1))
    svm.fit(cpc.encode(history).embeddings[:, 0].numpy())
    spread = LedoitWolf().fit(_spectra(history))
    return {
        "CPC": cpc.numerator,
        "CPC + OCSVM": lambda x: -svm.decision_function(cpc.encode(x).embeddings[:, 0].numpy()),
        "Loudness": lambda x: np.square(x).reshape(-1, SOUND.hop).mean(1),
        "Spectrum": lambda x: spread.mahalanobis(_spectra(x)),
    }


def _spectra(wave: Floats) -> Floats:
    """The magnitudes of the samples up to each frame's end."""
    padded = np.pad(wave, (_SPECTRUM - SOUND.hop, 0), "reflect")
    windows = sliding_window_view(padded, _SPECTRUM)[:: SOUND.hop]
    return np.abs(np.fft.rfft(windows * np.hanning(_SPECTRUM)))


def tally(regions: list[tuple[int, int]], sounding: Flags) -> tuple[int, int, int]:
    """The tones that a region overlaps, all tones, and the regions that overlap none."""
    number = (np.diff(sounding.astype(int), prepend=0) == 1).cumsum() * sounding
    overlapped = [set(number[start:stop]) - {0} for start, stop in regions]
    return len(set().union(*overlapped)), int(number.max()), overlapped.count(set())


@click.command(help=__doc__)
@click.option("--tuning", is_flag=True, help="Use the recordings that are set aside for tuning.")
def main(tuning: bool) -> None:
    torch.set_num_threads(1)
    for sound in (pump, voice):
        aucs: dict[tuple[float, str], list[float]] = defaultdict(list)
        counts = np.zeros((len(LOUDNESS), 3), int)
        for seed in range(tuning * _TUNING_SEED, tuning * _TUNING_SEED + RUNS):
            rng = np.random.default_rng(seed)
            history, new = sound(TRAINING, rng), sound(JUDGED, rng)
            added, sounding = tones(len(new), rng)
            anomalous = sounding.reshape(-1, SOUND.hop).mean(1) > 0.5
            model = WaveLNT(random_state=seed).fit(history)
            methods = {"WaveLNT": model.decision_function, **_baselines(history, seed)}
            for count, loudness in zip(counts, LOUDNESS, strict=True):
                count += tally(model.regions(new + loudness * added), sounding)
                for name, score in methods.items():
                    auc = roc_auc_score(anomalous, score(new + loudness * added))
                    aucs[loudness, name].append(100 * auc)
        if sound is pump:
            click.echo(
                f"| Sound, tone | {' | '.join(methods)} | Tones in a region | False regions |"
            )
            click.echo("|---" * (len(methods) + 3) + "|")
        for (found, total, false), loudness in zip(counts, LOUDNESS, strict=True):
            runs = [aucs[loudness, name] for name in methods]
            cells = " | ".join(f"{np.mean(each):.1f}±{np.std(each):.1f}" for each in runs)
            click.echo(f"| {sound.__name__}, {loudness:g} | {cells} | {found}/{total} | {false} |")


if __name__ == "__main__":
    main()
