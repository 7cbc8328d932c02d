#include "bindings.hpp"

PYBIND11_MODULE(_partialmin, module) {
    using namespace partialmin::bindings;
    module.doc() = "The compiled half of partialmin. Private: call it through the package.";
    Array::load_numpy();
    bind_runtime(module);
    bind_groups(module);
    bind_projection(module);
    bind_least_squares(module);
    bind_prepared(module);
    bind_stream(module);
    bind_ranking(module);
    bind_ranker(module);
    bind_row_sums(module);
    bind_coordinates(module);
    bind_effects(module);
}
