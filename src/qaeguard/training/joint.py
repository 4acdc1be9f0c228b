"""Joint training by exact gradients: the encoding, the encoder and the kernel descend together.

Nearly all flows are easy, so the logistic loss is taken mostly on rows near or past the boundary,
with noise on their amplitudes. The SWAP test's loss is taken on ordinary rows, as they are.
"""

from collections.abc import Callable, Iterator

import numpy as np

from qaeguard.features.encoding import Lookup, Rows
from qaeguard.model.history import History, Progress
from qaeguard.model.runtime.scorer import DECISION, Scorer
from qaeguard.model.stages import Classifier
from qaeguard.training.descent import Descent, sigmoid
from qaeguard.training.learned import LearnedEncoding
from qaeguard.training.sampling import systematic

STEPS = 800
BATCH_SIZE = 256
_ENCODING_RATE = 0.1
_ENCODER_PERIOD = 4  # The encoder, which costs most, moves once in so many steps.
_WARM_UP = 20
_JITTER = 0.7  # Gaussian noise on the learned amplitudes, without which the tables memorise.
_ROUND = 200  # Steps between two scorings of all rows. The first two rounds take half as many.
_HARD_SHARE = 0.85
_SWAP_SHARE = 8  # One row in so many of a batch is there for the SWAP test.
_RECORD = 20  # Steps in one entry of the history.


def decisions(classifier: Classifier, lookup: Lookup | None, rows: Rows) -> np.ndarray:
    """Return the decision values of all rows, by the fused scorer."""
    return Scorer(classifier, lookup or len(rows.given))(rows)[DECISION]


def row_weights(counts: np.ndarray) -> np.ndarray:
    """Return the weight of rows that came so often; a flood of one must not drown the others."""
    return np.sqrt(counts)


def _draw(chances: np.ndarray, shape: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    """Sample rows systematically, so that each comes as near its expected count as it can."""
    rows = systematic(chances, shape[0] * shape[1], random.random())
    return random.permutation(rows).reshape(shape)


def _batches(
    targets: np.ndarray,
    counts: np.ndarray,
    size: int,
    plain: int,
    decide: Callable[[], np.ndarray],
    random: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Yield each step's rows (size,), without end.

    `decide` gives all rows' present decision values. A batch's first `plain` rows are the SWAP
    test's.
    """
    weights = row_weights(counts)
    chances = weights = weights / weights.sum()
    ordinary = weights + counts / counts.sum()  # Compress the distinct rows, and the traffic too.
    done = 0
    while True:
        steps = _ROUND if done >= _ROUND else _ROUND // 2
        drawn = (
            _draw(ordinary, (steps, plain), random),
            _draw(chances, (steps, size - plain), random),
        )
        yield from np.hstack(drawn)
        now, done = decide(), done + steps
        wrong = targets * sigmoid(2 - now) + (1 - targets) * sigmoid(2 + now)
        hard = weights * np.sqrt(wrong + 1e-12)
        chances = _HARD_SHARE * hard / hard.sum() + (1 - _HARD_SHARE) * weights


def descend(
    descent: Descent,
    encoding: LearnedEncoding | None,
    rows: Rows,
    targets: np.ndarray,
    counts: np.ndarray,
    history: History,
    progress: Progress,
) -> None:
    """Train on rows with their shares of attack labels (rows,) and their counts (rows,)."""
    settings, random = descent.settings, descent.random
    size = settings.batch_size or BATCH_SIZE
    # Few rows are learnt, and then memorised, long before the full schedule ends.
    steps = min(STEPS, 200 + len(targets) // 8) if settings.steps is None else settings.steps
    targets, by_row = targets.astype(np.float32), np.ascontiguousarray(rows.bins.T)
    jitter = _JITTER * random.standard_normal((descent.encoder.size, 8 * size), np.float32)
    jitter[0] = 0
    plain = size // _SWAP_SHARE
    swap_weights = (np.arange(size) < plain).astype(np.float32) / max(plain, 1)
    weights = (np.arange(size) >= plain).astype(np.float32) / size

    def decide() -> np.ndarray:
        return decisions(descent.classifier(), encoding.lookup() if encoding else None, rows)

    losses, shifts = [], random.integers(7 * size, size=steps)
    batches = _batches(targets, counts, size, plain, decide, random)
    for step, (shift, batch) in enumerate(zip(shifts, batches, strict=False)):
        if encoding:
            bins = by_row.take(batch, axis=0)
            values = encoding.values(bins)
            values[:, plain:] += jitter[: len(values), shift + plain : shift + size]
        else:
            values = rows.given.take(batch, axis=1)
        gradients = descent.gradients(values, targets[batch], weights, swap_weights)
        pace = min(1, (step + 1) / _WARM_UP) * (1 - step / steps)
        if step % _ENCODER_PERIOD == 0:
            d_theta = gradients.theta()
            descent.step_encoder(d_theta, pace)
        descent.step(gradients, pace)
        if encoding:
            encoding.step(bins, gradients.values, _ENCODING_RATE * pace)
        losses.append((gradients.loss, gradients.swap_loss))
        if len(losses) == _RECORD or step == steps - 1:
            history.kernel.record(np.array(losses)[:, 0], gradients.phi)
            history.autoencoder.record(np.array(losses)[:, 1], d_theta)
            losses.clear()
            progress("Encoder and kernel", step + 1, steps)
