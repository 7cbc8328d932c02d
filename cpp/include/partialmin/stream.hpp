// Grouped NNLS on rows that come and go.
#pragma once

#include "partialmin/least_squares.hpp"

namespace partialmin {
inline namespace v2 {

/// What a stream forgets. At most one of the two may be set.
struct Memory {
    std::int64_t window = 0;  ///< Keep only this many rows.
    double decay = 1;         ///< Each row multiplies the earlier weights by this.
};

/// A row costs O(d^2). A refused one throws, and leaves the stream as it was.
/// A thread that finds the stream in use gets std::runtime_error.
class StreamingGroupedNnls {
public:
    explicit StreamingGroupedNnls(std::int64_t features, Memory memory = {},
                                  const Options& options = {})
        : StreamingGroupedNnls(features, memory, options.sized()) {}

    /// Keeps the rows with time > newest - span. Its rows come through the methods that end in _at.
    static StreamingGroupedNnls with_span(std::int64_t features, double span,
                                          const Options& options = {}) {
        return {features, span, 0, options.sized()};
    }

    /// The same, but the weights halve per this much time.
    static StreamingGroupedNnls with_halflife(std::int64_t features, double halflife,
                                              const Options& options = {}) {
        return {features, 0, halflife, options.sized()};
    }

    /// `z` has a row for each of the integer labels.
    void add(Input z, Input p, Input labels, Input weights = {}, Workspace* workspace = nullptr) {
        detail::check(pm_stream_add(handle_.get(), z.get(), p.get(), labels.get(), weights.get(),
                                    Workspace::get(workspace)));
    }

    /// There is a time for each row, or one for all.
    void add_at(Input times, Input z, Input p, Input labels, Input weights = {},
                Workspace* workspace = nullptr) {
        detail::check(pm_stream_add_at(handle_.get(), z.get(), p.get(), labels.get(), weights.get(),
                                       times.get(), Workspace::get(workspace)));
    }

    /// Undoes add. Only for a stream that forgets nothing, like merge.
    void remove(Input z, Input p, Input labels, Input weights = {},
                Workspace* workspace = nullptr) {
        detail::check(pm_stream_remove(handle_.get(), z.get(), p.get(), labels.get(), weights.get(),
                                       Workspace::get(workspace)));
    }

    /// Adds one row, and solves for the coefficients.
    Status update(Input z, double p, std::int64_t label, Output coef, double weight = 1,
                  Workspace* workspace = nullptr) {
        return detail::check_stop(pm_stream_update(handle_.get(), z.get(), p, label, weight,
                                                   coef.get(), Workspace::get(workspace)));
    }

    /// The time is a float or a signed integer, which keeps every digit.
    template <class Time>
    Status update_at(Time time, Input z, double p, std::int64_t label, Output coef,
                     double weight = 1, Workspace* workspace = nullptr) {
        return detail::check_stop(pm_stream_update_at(handle_.get(), z.get(), p, label, weight,
                                                      Input(&time, 1, 1).get(), coef.get(),
                                                      Workspace::get(workspace)));
    }

    /// Updates with each row in turn. `coefs` has the shape of `z`, row by row.
    Status replay(Input z, Input p, Input labels, Output coefs, Input weights = {},
                  Workspace* workspace = nullptr) {
        return replay_at({}, z, p, labels, coefs, weights, workspace);
    }

    Status replay_at(Input times, Input z, Input p, Input labels, Output coefs, Input weights = {},
                     Workspace* workspace = nullptr) {
        return detail::check_stop(pm_stream_replay(handle_.get(), z.get(), p.get(), labels.get(),
                                                   weights.get(), times.get(), coefs.get(),
                                                   Workspace::get(workspace)));
    }

    void merge(const StreamingGroupedNnls& other) {
        detail::check(pm_stream_merge(handle_.get(), other.handle_.get()));
    }

    [[nodiscard]] std::int64_t group_count() const {
        std::int64_t count = 0;
        detail::check(pm_stream_group_count(handle_.get(), &count));
        return count;
    }

    /// The whole fit. `labels`, of int64, gets those of the intercepts, in rising order.
    Report solve(const GroupedAnswer& answer, Output labels = {}, Workspace* workspace = nullptr) {
        return detail::report(answer.slopes, [&](pm_solution* solution) {
            return pm_stream_solve(handle_.get(), solution, labels.get(), answer.intercepts.get(),
                                   answer.unidentified.get(), Workspace::get(workspace));
        });
    }

private:
    StreamingGroupedNnls(std::int64_t features, Memory memory, const pm_sized_options& options)
        : handle_(detail::create(pm_stream_create_sized, pm_stream_destroy, features, memory.window,
                                 memory.decay, &options)) {}

    StreamingGroupedNnls(std::int64_t features, double span, double halflife,
                         const pm_sized_options& options)
        : handle_(detail::create(pm_stream_create_timed, pm_stream_destroy, features, span,
                                 halflife, &options)) {}

    detail::Owner<pm_stream> handle_;
};

}  // namespace v2
}  // namespace partialmin
