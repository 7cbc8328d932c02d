// The passes over the rows of a Poisson or logit fit. eta is the linear predictor.
#pragma once

#include "base/views.hpp"
#include "kernels/table.hpp"

namespace partialmin::kernels {

struct Outcomes {
    bool is_logit;
    const double* y;
    const double* weights;  ///< Null for ones. A row of weight 0 counts for nothing.
};

/// Rows of `features` values and then a response, and a coefficient for each feature.
struct WorkingTable {
    double* values;
    Index features;
    const double* coef;
};

struct Loss {
    double value = 0;
    double size = 0;  ///< The sum of its terms' magnitudes, which bounds its rounding.
};

struct Goodness {
    double deviance = 0;
    double saturated = 0;  ///< The log-likelihood of a model that fits every row exactly.
};

/// Each takes the rows from `first` up to `last`, and no output may overlap an input.
struct Likelihoods {
    /// The negative log-likelihood, up to a constant, and the least squares of Newton's step.
    ///
    /// weights * residuals is exactly the score. The weights are the curvature, but raised so that
    /// none underflows and no residual exceeds 1e6. The response is features . coef + residual.
    /// Above `ceiling` Poisson's exp(eta) goes on as a parabola, so nothing overflows.
    Loss (*weigh)(const Outcomes&, Index first, Index last, const double* eta, double ceiling,
                  const WorkingTable&, double* weights, double* residuals);

    /// next = eta + residuals + features . coef - response.
    /// Returns the largest |next - eta| / (1 + |eta| / 1000) among the rows of some weight.
    double (*advance)(const Outcomes&, Index first, Index last, const double* eta,
                      const double* residuals, const WorkingTable&, double* next);

    /// Also writes the means. Outcomes of any size keep their digits.
    Goodness (*judge)(const Outcomes&, Index first, Index last, const double* eta, double* means);

    /// Multiplies each value by the entry of `multipliers` for its level in `from`, if those are
    /// not null, and adds it to the entry of `sums` for its level in `to`. Takes all `count` rows.
    void (*rescale_and_sum)(double* values, Index count, const Code* from,
                            const double* multipliers, const Code* to, double* sums);
};

}  // namespace partialmin::kernels
