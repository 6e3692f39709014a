"""The five types of SVM as one dual problem.

With K the kernel matrix and r a linear term:

    maximise   r'alpha - alpha'K alpha / 2

where each alpha lies between 0 and C times its signed weight, and the sum of alpha keeps its
initial value. nu-SVC and nu-SVR keep the sums of the positive and of the negative variables apart,
so they have two equality constraints. nu-SVC and the one-class SVM have C = 1.

    type          positive variables     negative variables     initial sums
    C-SVC         one class, r = 1       another, r = -1        0
    nu-SVC        one class, r = 0       another, r = 0         +-nu / 2 of the total weight
    one-class     all rows, r = 0                               nu of the total weight
    epsilon-SVR   all, r = y - epsilon   all, r = y + epsilon   0
    nu-SVR        all, r = y             all, r = y             +-C nu / 2 of the total weight

Signs. LIBSVM minimises over unsigned variables, and carries their signs y_i apart. Here the sign is
part of the variable and the objective is maximised, so that no kernel needs the labels:

    alpha[i]                             is LIBSVM's  y_i alpha_i,  its `sv_coef`
    gradient[i] = r[i] - (K alpha)[i]    is LIBSVM's -y_i G_i,      and ThunderSVM's -f_i
    bias                                 is LIBSVM's -rho

So a variable with a high gradient should rise, and one with a low gradient should fall. At the
optimum, all free variables (those strictly between their bounds) under one constraint have the same
gradient, which is the bias.
"""

from typing import NamedTuple

import numpy as np

from breakeven.svm.params import SvmTask, SvmType
from breakeven.utils.arrays import HostArray

_MAX_INDEXED_SIZE = 128  # Longer ranges are copied sooner by slicing than by indexing.


class VariableRanges(NamedTuple):
    """The samples that some binary problems' variables stand for.

    Each problem has two entries in each array: for its positive and for its negative variables.
    """

    starts: HostArray  # in the training set
    sizes: HostArray
    coefficient_rows: HostArray  # the row of `dual_coef_` that their alpha goes to

    def gather(self, positive: HostArray, negative: HostArray) -> HostArray:
        """Give each variable its sample's value, from the array for the variable's sign."""
        starts = self.starts + np.arange(len(self.starts)) % 2 * len(positive)
        both = np.concatenate([positive, negative])
        if self.sizes.mean() > _MAX_INDEXED_SIZE:
            spans = zip(starts.tolist(), self.sizes.tolist(), strict=True)
            return np.concatenate([both[start : start + size] for start, size in spans])
        shifts = starts - (np.cumsum(self.sizes) - self.sizes)
        return both[np.arange(self.sizes.sum()) + shifts.repeat(self.sizes)]


def variable_ranges(task: SvmTask, problems: HostArray) -> VariableRanges:
    """Lay out the variables of those binary problems of a task."""
    pairs, class_starts = task.class_pairs[problems], task.training_set.class_starts
    sizes = np.diff(class_starts)[pairs]
    sizes[:, 1] *= task.svm_type != SvmType.ONE_CLASS
    # For the pair (i, j), LIBSVM keeps class i's coefficients in row j - 1, and class j's in row i.
    coefficient_rows = pairs[:, ::-1] - [task.svm_type.is_classifier, 0]
    return VariableRanges(class_starts[pairs].ravel(), sizes.ravel(), coefficient_rows.ravel())


def linear_term(task: SvmTask, ranges: VariableRanges) -> HostArray:
    """The vector r, which is also the gradient at alpha = 0."""
    if (y := task.training_set.targets) is not None:
        return ranges.gather(y - task.epsilon, y + task.epsilon)
    margins = np.full(len(task.training_set.rows), float(task.svm_type == SvmType.C_SVC))
    return ranges.gather(margins, -margins)


def initial_alpha(task: SvmTask, ranges: VariableRanges, weights: HostArray) -> HostArray:
    """A feasible start for the types that have a nu, given each variable's signed weight."""
    bounds = np.split(task.C * weights, np.cumsum(ranges.sizes)[:-1])
    totals = np.abs([part.sum() for part in bounds]).reshape(-1, 2)
    sums = task.nu * totals.sum(axis=1) / task.svm_type.n_constraints
    if task.svm_type == SvmType.NU_SVC:
        # A nu that is feasible on all rows may not be so on a calibration fold.
        sums = np.minimum(sums, totals.min(axis=1))
    elif task.svm_type == SvmType.NU_SVR:
        sums /= 2  # The totals count each row twice.
    return np.concatenate(list(map(_fill_to_sum, bounds, np.repeat(sums, 2))))


def _fill_to_sum(bounds: HostArray, total: float) -> HostArray:
    """Set variables to their bounds in turn until their sizes add up to `total`.

    Bounds of [-1, -1, -1] and a total of 1.5 give [-1, -0.5, 0].
    """
    sizes = np.abs(bounds)
    return np.copysign(np.clip(total - (np.cumsum(sizes) - sizes), 0, sizes), bounds)


def intercepts_and_scales(svm_type: SvmType, biases: HostArray) -> tuple[HostArray, HostArray]:
    """Each solved problem's intercept, and the factor that turns its alpha into coefficients."""
    if svm_type != SvmType.NU_SVC:
        return biases[:, : svm_type.n_constraints].mean(axis=1), np.ones(len(biases))
    # nu-SVC's margin is half the distance between its biases. As in LIBSVM, it is scaled to 1.
    with np.errstate(all="ignore"):
        scales = 2 / (biases[:, 1] - biases[:, 0])
        return biases.mean(axis=1) * scales, scales
