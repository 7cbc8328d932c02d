"""The likelihoods of one list straight from their definitions, in as many digits as are asked."""

import itertools

import mpmath
import numpy as np

RULES = [("plackett-luce", "breslow"), ("plackett-luce", "efron"), ("softmax", "efron")]
RULES += [("softmax", "exact")]


def _choices(labels, ties):
    """Each softmax of the likelihood, as pairs of a factor and the items whose scores it sums."""
    items, positives = range(len(labels)), np.flatnonzero(labels)
    if ties == "exact":
        yield [(1, subset) for subset in itertools.combinations(items, len(positives))]
        return
    for j in positives:
        tied = [i for i in items if labels[i] == labels[j]]
        left = 1 - mpmath.mpf(tied.index(j)) / len(tied) if ties == "efron" else 1
        yield [(left if i in tied else 1, (i,)) for i in items if labels[i] <= labels[j]]


def derivatives(scores, labels, ties, digits=50):
    """The loss, its gradient and its Hessian."""
    with mpmath.workdps(digits):
        scores = np.array([mpmath.mpf(float(score)) for score in scores], object)
        loss, gradient = -scores[labels > 0].sum(), -(labels > 0).astype(int).astype(object)
        hessian = np.zeros((len(scores), len(scores)), object)
        for options in _choices(labels, ties):
            terms = [factor * mpmath.exp(scores[list(items)].sum()) for factor, items in options]
            total, mean = sum(terms), np.zeros(len(scores), object)
            for term, (_, items) in zip(terms, options, strict=True):
                at = np.array(items, int)
                mean[at] += term / total
                hessian[np.ix_(at, at)] += term / total
            loss, gradient = loss + mpmath.log(total), gradient + mean
            hessian -= np.outer(mean, mean)
        return float(loss), gradient.astype(float), hessian.astype(float)
