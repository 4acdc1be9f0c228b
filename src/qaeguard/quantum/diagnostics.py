"""What a Gram matrix says about its kernel: fit to the labels, concentration, rank and novelty."""

import logging
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from qaeguard.errors import InputError

# One entry measured with 1,024 shots has a standard error of up to 0.016.
CONCENTRATED = 0.02
MAX_ROWS = 4000  # The spectrum costs the cube of the rows.
CONCENTRATION_ROWS = 200  # Enough for `warn_if_concentrated`.
_FEWEST_ROWS = 10  # Fewer have too few pairs to show concentration.
# The RBF kernels' γ, in units of scikit-learn's "scale"; the grid of Huang et al. (2021).
_BANDWIDTHS = (0.25, 0.5, 1, 2, 4, 8, 16, 32, 64)


class Concentration(NamedTuple):
    """The mean and the standard deviation of a Gram matrix's entries off its diagonal."""

    mean: float
    deviation: float


def _square(gram: Any) -> np.ndarray:
    gram = np.asarray(gram, np.float64)
    if gram.ndim != 2 or not 2 <= len(gram) == gram.shape[1] or not np.isfinite(gram).all():
        raise InputError(
            f"a Gram matrix must be finite and square, of two rows or more; got shape {gram.shape}"
        )
    if not np.trace(gram) > 0:
        raise InputError("a Gram matrix must have a positive diagonal")
    return gram


def center(gram: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the Gram matrix of the states minus their mean, in which rows count by `shares`."""
    means = gram @ shares
    return gram - means - means[:, None] + shares @ means


def target_alignment(gram: Any, labels: Any, *, centered: bool = False) -> float:
    """Return ⟨K, T⟩ / (‖K‖ ‖T‖), where T is 1 for two rows of one class and otherwise −1.

    Args:
        gram: (rows, rows) the kernel K.
        labels: (rows,) each row's class.
        centered: subtract the mean state first. A constant kernel then scores 0, however unequal
            the classes are.
    """
    gram, labels = _square(gram), np.asarray(labels)
    if labels.shape != (len(gram),):
        raise InputError(f"labels need one value for each of {len(gram)} rows, got {labels.shape}")
    target = np.where(labels[:, None] == labels, 1.0, -1.0)
    if centered:
        shares = np.full(len(gram), 1 / len(gram))
        gram, target = center(gram, shares), center(target, shares)
    norms = np.linalg.norm(gram) * np.linalg.norm(target)
    return float(np.vdot(gram, target) / norms) if norms > 1e-9 else 0.0


def concentration(gram: Any) -> Concentration:
    """Return the mean and the standard deviation of the entries off the diagonal.

    A kernel has concentrated when all pairs of rows look equally alike. Telling them apart then
    takes about 1 / deviation² shots an entry.
    """
    gram = _square(gram)
    entries = gram[np.triu_indices(len(gram), 1)]
    return Concentration(float(entries.mean()), float(entries.std()))


def spectrum(gram: Any) -> np.ndarray:
    """Return the eigenvalues (rows,) of K / tr K, from the largest to the smallest."""
    gram = _square(gram)
    return np.linalg.eigvalsh(gram)[::-1] / np.trace(gram)


def geometric_difference(classical: Any, quantum: Any, *, ridge: float = 0.001) -> float:
    """Return g = √‖√Q √C (C + λ)⁻² √C √Q‖, with both Gram matrices scaled to a mean diagonal of 1.

    This is the regularised geometric difference of Huang et al. (2021). Where g is far below
    √rows, the classical kernel learns any labels about as well as the quantum one. A large g only
    leaves room for an advantage on some labels, and is no evidence of one.

    Args:
        classical: (rows, rows) the Gram matrix C.
        quantum: (rows, rows) the Gram matrix Q of the same rows.
        ridge: λ. It may be 0 only if C has full rank.
    """
    classical, quantum = (k / k.diagonal().mean() for k in map(_square, (classical, quantum)))
    if classical.shape != quantum.shape:
        raise InputError(f"the Gram matrices have {len(classical)} and {len(quantum)} rows")
    values, vectors = np.linalg.eigh(classical)
    values = values.clip(0)
    if not values[0] + ridge > 1e-12:
        raise InputError(f"the classical kernel is singular, so ridge must be above {ridge}")
    inverse_root = vectors * (np.sqrt(values) / (values + ridge))
    return float(np.sqrt(np.linalg.eigvalsh(inverse_root.T @ quantum @ inverse_root)[-1]))


def _nearest_rbf(inputs: np.ndarray, gram: np.ndarray) -> float:
    from scipy.spatial.distance import pdist, squareform

    if inputs.ndim != 2 or len(inputs) != len(gram) or not np.isfinite(inputs).all():
        raise InputError(
            f"inputs must be a finite matrix of {len(gram)} rows, got shape {inputs.shape}"
        )
    distances = squareform(pdist(inputs, "sqeuclidean")) / (inputs.shape[1] * inputs.var() or 1)
    return min(geometric_difference(np.exp(-gamma * distances), gram) for gamma in _BANDWIDTHS)


@dataclass(frozen=True, eq=False)
class KernelDiagnostics:
    """The diagnostics of one Gram matrix.

    Attributes:
        alignment: the centered target alignment, from 0 to 1; None without labels.
        concentration: the mean and the deviation of the entries off the diagonal.
        effective_rank: 1 / Σ λ², the number of equal eigenvalues that the spectrum is worth.
        geometric_difference: from the nearest of nine RBF kernels; None without inputs.
        spectrum: (rows,) the eigenvalues λ of K / tr K, largest first.
    """

    alignment: float | None
    concentration: Concentration
    effective_rank: float
    geometric_difference: float | None
    spectrum: np.ndarray = field(repr=False)

    @property
    def concentrated(self) -> bool:
        """Whether the entries vary by less than 0.02, which 1,024 shots can barely resolve."""
        return self.concentration.deviation < CONCENTRATED


def check_rows(rows: int) -> None:
    """Refuse more rows than the diagnostics take."""
    if rows > MAX_ROWS:
        raise InputError(f"diagnostics take {MAX_ROWS:,} rows at most, got {rows:,}; take a sample")


def diagnose(gram: Any, labels: Any = None, inputs: Any = None) -> KernelDiagnostics:
    """Return all diagnostics of a Gram matrix of up to 4,000 rows.

    Args:
        gram: (rows, rows) from any kernel.
        labels: (rows,) for the alignment.
        inputs: (rows, k) what the kernel was given, for the classical kernels to compare it with.
    """
    gram = _square(gram)
    check_rows(len(gram))
    eigenvalues = spectrum(gram)
    return KernelDiagnostics(
        None if labels is None else target_alignment(gram, labels, centered=True),
        concentration(gram),
        float(1 / (eigenvalues @ eigenvalues)),
        None if inputs is None else _nearest_rbf(np.asarray(inputs, np.float64), gram),
        eigenvalues,
    )


def warn_if_concentrated(gram: np.ndarray) -> None:
    """Log a warning if the exact Gram matrix of some training rows has concentrated."""
    if len(gram) < _FEWEST_ROWS:
        return
    mean, deviation = concentration(gram)
    if deviation >= CONCENTRATED:
        return
    if mean > 0.5:
        advice = "Scale the inputs up, so that rows get different states"
    else:
        advice = "Scale the inputs down, or use fewer qubits, fewer gates or a projected kernel"
    logging.getLogger("qaeguard").warning(
        f"The kernel has concentrated: its entries are {mean:.3g} ± {deviation:.2g} for all pairs "
        f"of rows, so it may not generalise, and shots will hide the differences. {advice}."
    )
