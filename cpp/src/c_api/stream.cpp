// Grouped fits of rows that come and go.
#include "c_api/grouped_outputs.hpp"
#include "c_api/handles.hpp"

using namespace partialmin;
using namespace partialmin::c_api;

namespace {

void require_accepted(Refusal refusal) {
    require(refusal != Refusal::bad_numbers,
            "z and p must lie within +-1e100, and weights between 0 and 1e50");
    require(refusal != Refusal::forgetful,
            "a stream with a window or decay cannot remove or merge");
    require(refusal != Refusal::other_width, "the streams have different numbers of features");
    require(refusal != Refusal::unknown_group,
            "a row's group is not in the stream, or has too few rows");
    require(refusal != Refusal::wrong_weight,
            "rows must be removed with the weights that they were added with");
}

pm_status qualify(pm_status status, const Stream& stream) {
    if (status != PM_OK || stream.was_accurate()) return status;
    return report(PM_INACCURATE, "the rows removed dwarf those left, so the fit has lost accuracy");
}

pm_status report_overflow() {
    return report(PM_OVERFLOW, "the solution overflows float64; rescale z or p");
}

template <auto Change>
pm_status change(pm_stream* stream, const pm_array* z, const pm_array* p, const pm_array* labels,
                 const pm_array* weights, pm_workspace* workspace) {
    return guarded([&] {
        Call call(workspace);
        const auto leased = present(stream).lease();
        const char* z_rule = "z must hold floats, with one column per feature";
        const char* labels_rule = "the labels must be int32 or int64, one per row";
        const Matrix block = call.floats(z, z_rule);
        const StreamRows rows{block, call.vector(p, block.rows, "p must have one entry per row"),
                              call.vector(labels, block.rows, labels_rule),
                              call.weights(weights, block.rows)};
        require(block.columns == leased->features(), z_rule);
        require(rows.keys.are_ids(), labels_rule);
        require_accepted(((*leased).*Change)(rows, call.workspace()));
        return PM_OK;
    });
}

}  // namespace

pm_status pm_stream_create_sized(int64_t features, int64_t window, double decay,
                                 const pm_sized_options* options, pm_stream** stream) {
    return guarded([&] {
        Call call(nullptr);
        pm_stream*& result = present(stream);
        require(features >= 1 && features <= Stream::most_features,
                "a stream may have 1 to 16384 features");
        const SolverOptions taken = take_options(call, options, features);
        require(!taken.total && !taken.start, "a stream may have neither a total nor a start");
        std::optional<Stream> made = Stream::make({features, window, decay}, taken);
        if (!made)
            throw Invalid{"a stream may have a positive window or a decay in (0, 1], but not both"};
        result = new pm_stream(std::in_place, std::move(*made));
        return PM_OK;
    });
}

void pm_stream_destroy(pm_stream* stream) {
    delete stream;
}

pm_status pm_stream_add(pm_stream* stream, const pm_array* z, const pm_array* p,
                        const pm_array* labels, const pm_array* weights, pm_workspace* workspace) {
    return change<&Stream::add>(stream, z, p, labels, weights, workspace);
}

pm_status pm_stream_remove(pm_stream* stream, const pm_array* z, const pm_array* p,
                           const pm_array* labels, const pm_array* weights,
                           pm_workspace* workspace) {
    return change<&Stream::remove>(stream, z, p, labels, weights, workspace);
}

pm_status pm_stream_update(pm_stream* stream, const pm_array* z, double p, int64_t label,
                           double weight, const pm_array* coef, pm_workspace* workspace) {
    return guarded([&] {
        Call call(workspace);
        const auto leased = present(stream).lease();
        const Index size = leased->features();
        const Numbers row = call.vector(z, size, "z must have one entry per feature");
        pm_solution solution{coef, nullptr, 0, 0, 0};
        Outputs outputs(call, &solution, size);
        require_accepted(leased->add({as_row(row, size), {&p}, {&label, Dtype::int64}, {&weight}},
                                     call.workspace()));
        if (leased->solve_slopes(outputs.scratch, call.workspace()) != Verdict::answered) {
            return report_overflow();
        }
        return qualify(outputs.deliver(outputs.scratch), *leased);
    });
}

pm_status pm_stream_merge(pm_stream* stream, pm_stream* other) {
    return guarded([&] {
        require(stream != other, "a stream cannot merge with itself");
        require_accepted(present(stream).lease()->merge(*present(other).lease()));
        return PM_OK;
    });
}

pm_status pm_stream_group_count(pm_stream* stream, int64_t* count) {
    return guarded([&] {
        present(count) = std::ssize(present(stream).lease()->live_groups());
        return PM_OK;
    });
}

pm_status pm_stream_solve(pm_stream* stream, pm_solution* solution, const pm_array* labels,
                          const pm_array* intercepts, const pm_array* unidentified,
                          pm_workspace* workspace) {
    return guarded([&] {
        Call call(workspace);
        const auto leased = present(stream).lease();
        const std::vector<LiveGroup> groups = leased->live_groups();
        auto* keys = call.optional_output<Index>(labels, Dtype::int64, std::ssize(groups),
                                                 "the labels must have one int64 per live group");
        GroupedOutputs outputs(call, solution, leased->features(), intercepts, std::ssize(groups),
                               unidentified);
        if (leased->solve(outputs.scratch, call.workspace()) != Verdict::answered) {
            return report_overflow();
        }
        if (keys != nullptr) std::ranges::transform(groups, keys, &LiveGroup::key);
        return qualify(outputs.deliver(), *leased);
    });
}
