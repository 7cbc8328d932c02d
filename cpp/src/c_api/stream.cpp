// Grouped fits of rows that come and go.
#include "c_api/grouped_outputs.hpp"
#include "c_api/handles.hpp"

using namespace partialmin;
using namespace partialmin::c_api;

namespace {

void require_accepted(Refusal refusal) {
    require(refusal != Refusal::bad_numbers,
            "z and p must lie within +-1e100, and weights between 0 and 1e50");
    require(refusal != Refusal::missing_time,
            "a stream with a span or a half-life needs each row's time");
    require(refusal != Refusal::unwanted_time,
            "only a stream with a span or a half-life takes times");
    require(refusal != Refusal::bad_time, "times must lie within +-1e100");
    require(refusal != Refusal::time_goes_back, "times may repeat, but may not go back");
    require(refusal != Refusal::forgetful,
            "a stream with a window, decay, span or half-life cannot remove or merge");
    require(refusal != Refusal::other_width, "the streams have different numbers of features");
    require(refusal != Refusal::unknown_group,
            "a row's group is not in the stream, or has too few rows");
    require(refusal != Refusal::wrong_weight,
            "rows must be removed with the weights that they were added with");
}

pm_status qualify(pm_status status, bool is_accurate) {
    if (status != PM_OK || is_accurate) return status;
    return report(PM_INACCURATE, "the rows removed dwarf those left, so the fit has lost accuracy");
}

pm_status report_overflow() {
    return report(PM_OVERFLOW, "the solution overflows float64; rescale z or p");
}

Times take_times(Call& call, const pm_array* times, Index rows) {
    return {one_or_each(call, times, rows, "there must be one time, or one per row")};
}

struct GivenRows {
    const pm_array* z;
    const pm_array* p;
    const pm_array* labels;
    const pm_array* weights;
    const pm_array* times;

    StreamRows take(Call& call, Index features) const {
        const char* z_rule = "z must hold floats, with one column per feature";
        const char* labels_rule = "the labels must be int32 or int64, one per row";
        const Matrix block = call.floats(z, z_rule);
        const StreamRows rows{block, call.vector(p, block.rows, "p must have one entry per row"),
                              call.vector(labels, block.rows, labels_rule),
                              call.weights(weights, block.rows),
                              take_times(call, times, block.rows)};
        require(block.columns == features, z_rule);
        require(rows.keys.are_ids(), labels_rule);
        return rows;
    }
};

template <auto Change>
pm_status change(pm_stream* stream, const GivenRows& given, pm_workspace* workspace) {
    return guarded([&] {
        Call call(workspace);
        const auto leased = present(stream).lease();
        require_accepted(
            ((*leased).*Change)(given.take(call, leased->features()), call.workspace()));
        return PM_OK;
    });
}

pm_status create(const StreamShape& shape, const char* shape_rule, const pm_sized_options* options,
                 pm_stream** stream) {
    return guarded([&] {
        Call call(nullptr);
        pm_stream*& result = present(stream);
        require(shape.features >= 1 && shape.features <= Stream::most_features,
                "a stream may have 1 to 16384 features");
        const SolverOptions taken = take_options(call, options, shape.features);
        require(!taken.start, "a stream may not have a start");
        std::optional<Stream> made = Stream::make(shape, taken);
        if (!made) throw Invalid{shape_rule};
        result = new pm_stream(std::in_place, std::move(*made));
        return PM_OK;
    });
}

}  // namespace

pm_status pm_stream_create_sized(int64_t features, int64_t window, double decay,
                                 const pm_sized_options* options, pm_stream** stream) {
    return create({features, window, decay, {}, 0},
                  "a stream may have a positive window or a decay in (0, 1], but not both", options,
                  stream);
}

pm_status pm_stream_create_timed(int64_t features, double span, double halflife,
                                 const pm_sized_options* options, pm_stream** stream) {
    const char* rule = "one of the span and the half-life must be in (0, 1e100], and the other 0";
    if (span == 0 && halflife == 0) return report(PM_INVALID_INPUT, rule);
    return create({features, 0, 1, {span}, halflife}, rule, options, stream);
}

void pm_stream_destroy(pm_stream* stream) {
    delete stream;
}

pm_status pm_stream_add(pm_stream* stream, const pm_array* z, const pm_array* p,
                        const pm_array* labels, const pm_array* weights, pm_workspace* workspace) {
    return pm_stream_add_at(stream, z, p, labels, weights, nullptr, workspace);
}

pm_status pm_stream_add_at(pm_stream* stream, const pm_array* z, const pm_array* p,
                           const pm_array* labels, const pm_array* weights, const pm_array* times,
                           pm_workspace* workspace) {
    return change<&Stream::add>(stream, {z, p, labels, weights, times}, workspace);
}

pm_status pm_stream_remove(pm_stream* stream, const pm_array* z, const pm_array* p,
                           const pm_array* labels, const pm_array* weights,
                           pm_workspace* workspace) {
    return change<&Stream::remove>(stream, {z, p, labels, weights, nullptr}, workspace);
}

pm_status pm_stream_update(pm_stream* stream, const pm_array* z, double p, int64_t label,
                           double weight, const pm_array* coef, pm_workspace* workspace) {
    return pm_stream_update_at(stream, z, p, label, weight, nullptr, coef, workspace);
}

pm_status pm_stream_update_at(pm_stream* stream, const pm_array* z, double p, int64_t label,
                              double weight, const pm_array* time, const pm_array* coef,
                              pm_workspace* workspace) {
    return guarded([&] {
        Call call(workspace);
        const auto leased = present(stream).lease();
        const Index size = leased->features();
        const Numbers row = call.vector(z, size, "z must have one entry per feature");
        const Times times = take_times(call, time, 1);
        pm_solution solution{coef, nullptr, 0, 0, 0};
        Outputs outputs(call, &solution, size, leased->constraint_count());
        require_accepted(leased->add(
            {as_row(row, size), {&p}, {&label, Dtype::int64}, {&weight}, times}, call.workspace()));
        if (leased->solve_slopes(outputs.scratch, call.workspace()) != Verdict::answered) {
            return report_overflow();
        }
        return qualify(outputs.deliver(outputs.scratch), leased->was_accurate());
    });
}

pm_status pm_stream_replay(pm_stream* stream, const pm_array* z, const pm_array* p,
                           const pm_array* labels, const pm_array* weights, const pm_array* times,
                           const pm_array* coefs, pm_workspace* workspace) {
    return guarded([&] {
        Call call(workspace);
        const auto leased = present(stream).lease();
        const StreamRows rows =
            GivenRows{z, p, labels, weights, times}.take(call, leased->features());
        const char* rule = "the coefficients must be doubles in the shape of z, row by row";
        const MutableMatrix out =
            call.output(coefs, Dtype::float64, rows.z.rows, rows.z.columns, false, rule);
        require(out.column_stride == 1 || out.rows == 0, rule);
        Replay replay;
        require_accepted(
            leased->replay(rows, static_cast<double*>(out.data), replay, call.workspace()));
        if (replay.overflowed.count > 0) return report_overflow();
        return qualify(report_stop(replay.stop, leased->constraint_count()),
                       replay.inaccurate.count == 0);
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
                               unidentified, leased->constraint_count());
        if (leased->solve(outputs.scratch, call.workspace()) != Verdict::answered) {
            return report_overflow();
        }
        if (keys != nullptr) std::ranges::transform(groups, keys, &LiveGroup::key);
        return qualify(outputs.deliver(), leased->was_accurate());
    });
}
