#include "bindings.hpp"

PYBIND11_MODULE(_partialmin, module, pybind11::mod_gil_not_used()) {
    using namespace partialmin::bindings;
    module.doc() = "The compiled half of partialmin. Private: call it through the package.";
    Array::load_numpy();
    bind_runtime(module);
    bind_entrances(module);
    bind_groups(module);
    bind_labels(module);
    bind_linalg(module);
    bind_segment_columns(module);
    bind_lists(module);
    bind_ranked(module);
    bind_nnls(module);
    bind_batch(module);
    bind_effects(module);
    bind_regression(module);
    bind_likelihoods(module);
    bind_stream(module);
    bind_optimize(module);
    bind_ranker(module);
}
