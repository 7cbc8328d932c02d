// The functions that take a pm_options, which convert it and call their sized forms.
#include "partialmin/partialmin.h"

namespace {

class Sized {
public:
    explicit Sized(const pm_options* given) : is_present_(given != nullptr) {
        if (given == nullptr) return;
        options_.size = sizeof options_;
        options_.lower = given->lower;
        options_.upper = given->upper;
        options_.start = given->start;
        options_.total = given->total;
        options_.l2 = given->l2;
        options_.max_iterations = given->max_iterations;
    }

    [[nodiscard]] const pm_sized_options* get() const { return is_present_ ? &options_ : nullptr; }

private:
    pm_sized_options options_{};
    bool is_present_;
};

}  // namespace

pm_status pm_nnls(const pm_array* a, const pm_array* b, const pm_array* weights,
                  const pm_options* options, pm_solution* solution, pm_workspace* workspace) {
    return pm_nnls_sized(a, b, weights, Sized(options).get(), solution, workspace);
}

pm_status pm_nnls_gram(const pm_array* h, const pm_array* c, const pm_options* options,
                       pm_solution* solution, pm_workspace* workspace) {
    return pm_nnls_gram_sized(h, c, Sized(options).get(), solution, workspace);
}

pm_status pm_grouped_nnls(const pm_array* z, const pm_array* p, const pm_groups* groups,
                          const pm_array* weights, const pm_options* options, pm_solution* solution,
                          const pm_array* intercepts, const pm_array* unidentified,
                          pm_workspace* workspace) {
    return pm_grouped_nnls_sized(z, p, groups, weights, Sized(options).get(), solution, intercepts,
                                 unidentified, workspace);
}

pm_status pm_nnls_batch(const pm_array* a, int64_t stride, const pm_array* targets,
                        const pm_array* weights, const pm_options* options, const pm_array* x,
                        const pm_array* rnorms, const pm_array* statuses, pm_workspace* workspace) {
    return pm_nnls_batch_sized(a, stride, targets, weights, Sized(options).get(), x, rnorms,
                               statuses, workspace);
}

pm_status pm_solver_create(const pm_array* a, const pm_array* weights, const pm_options* options,
                           pm_solver** solver) {
    return pm_solver_create_sized(a, weights, Sized(options).get(), solver);
}

pm_status pm_stream_create(int64_t features, int64_t window, double decay,
                           const pm_options* options, pm_stream** stream) {
    return pm_stream_create_sized(features, window, decay, Sized(options).get(), stream);
}
