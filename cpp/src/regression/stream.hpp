// Grouped NNLS on rows that come and go. docs/mathematics.md has the method.
#pragma once

#include <memory>

#include "regression/grouped_nnls.hpp"
#include "regression/renewal.hpp"

namespace partialmin {

/// At most one way of forgetting may be set.
struct StreamShape {
    Index features = 0;
    Index window = 0;  ///< 0 for none, like the span and the half-life.
    double decay = 1;
    Time span;
    double halflife = 0;
};

struct StreamRows {
    Matrix z;
    Numbers p;
    Numbers keys;     ///< int32 or int64.
    Numbers weights;  ///< Absent for weights of 1.
    Times times;      ///< Present if and only if the stream has a span or a half-life.
};

inline double weight_at(const StreamRows& rows, Index at) {
    return rows.weights ? number_at(rows.weights, at) : 1;
}

/// Writes [z p].
void read_row(const StreamRows& rows, Index at, double* row);

/// Why a change was not made. The stream is then exactly as it was.
enum class Refusal : std::uint8_t {
    none,
    bad_numbers,  ///< Not finite, too large to square, or a negative weight.
    missing_time,
    unwanted_time,
    bad_time,  ///< Not finite, or too large.
    time_goes_back,
    forgetful,  ///< A stream that forgets cannot remove or merge.
    other_width,
    unknown_group,  ///< Also more rows than the group has.
    wrong_weight,   ///< The group cannot have held rows of such weights.
};

/// The rows of a replay whose answers have some fault.
struct Tally {
    Index count = 0;
    Index first = 0;

    void note(Index row) { first = count++ == 0 ? row : first; }
};

struct Replay {
    Tally overflowed;  ///< Their coefficients are NaN.
    Tally inaccurate;
    Tally unconverged;
    Solution stop;  ///< The first that did not converge, if any. It lives in the workspace.
};

/// A stream in plain arrays, in the order of the pickle format. Groups are sorted by key.
struct StreamState {
    std::vector<double> scatter;
    std::vector<Index> keys;
    std::vector<Index> counts;    ///< Per group: rows, and rows with weight.
    std::vector<double> moments;  ///< Per group: weight (high, low), turnover, mean (high, low).
    std::vector<Index> row_keys;  ///< The window, oldest first.
    std::vector<double> rows;     ///< Per row of the window: z, p and weight.
    std::vector<double> times;  ///< High and low: now, each group's last, and each row's of a span.
    std::vector<double> start;
    std::vector<double> epsilons;  ///< The coarsest precision that each feature has had.
    bool has_spoiled_mean = false;
};

class Stream {
public:
    static constexpr Index most_features = 1 << 14;
    static constexpr double largest_value = 1e100;
    static constexpr double largest_weight = 1e50;

    /// Empty if the shape or an option is unusable. The options' start is not used.
    static std::optional<Stream> make(StreamShape shape, const SolverOptions& options);

    [[nodiscard]] Index features() const { return shape_.features; }
    [[nodiscard]] Index constraint_count() const { return settings_.constraints.matrix.rows; }

    /// The time of the last row, if there has been one that had a time.
    [[nodiscard]] std::optional<Time> newest_time() const;

    /// Each row costs O(d^2). A window is summed anew before 1000 times as much scatter has passed
    /// through it as is left. That takes one tick of O(window d^2) only if it was not foreseen.
    Refusal add(const StreamRows& rows, Workspace& workspace);
    Refusal remove(const StreamRows& rows, Workspace& workspace);
    Refusal merge(const Stream& other);

    /// Adds the rows in turn, and writes the coefficients after each to a row of `coefs`.
    /// Ctrl-C leaves the stream as it was.
    Refusal replay(const StreamRows& rows, double* coefs, Replay& outcome, Workspace& workspace);

    /// With room for solve_slopes to fill.
    [[nodiscard]] Solution blank_solution(Workspace& workspace) const;

    /// The coefficients alone, without the value. Out of range if they overflow.
    Verdict solve_slopes(Solution& solution, Workspace& workspace);

    /// Groups come in the order of live_groups(). Out of range if the answer overflows.
    Verdict solve(GroupedSolution& solution, Workspace& workspace);

    /// False if manual removals cost the last solve more than seven digits.
    [[nodiscard]] bool was_accurate() const { return was_accurate_; }

    /// In rising order of key.
    [[nodiscard]] std::vector<LiveGroup> live_groups() const;

    [[nodiscard]] StreamState store() const;

    /// Requires a new stream. False if the state is inconsistent, and then it must be discarded.
    bool restore(const StreamState& state);

private:
    /// How many times what is left of the scatter may have passed through it, before a window is
    /// summed anew, and before a stream without one reports that it is inaccurate.
    static constexpr double window_shrinkage = 1e3;
    static constexpr double early_shrinkage = 1e2;  ///< The renewal starts here.
    static constexpr double manual_shrinkage = 1e7;

    Stream(StreamShape shape, const Settings& settings, std::shared_ptr<const Workspace> memory);

    [[nodiscard]] Index width() const { return shape_.features + 1; }
    [[nodiscard]] bool has_span() const { return shape_.span.high > 0; }
    [[nodiscard]] bool is_timed() const { return has_span() || shape_.halflife > 0; }
    [[nodiscard]] bool keeps_rows() const { return shape_.window > 0 || has_span(); }
    [[nodiscard]] bool fades() const { return horizon_ > 0; }
    [[nodiscard]] bool forgets() const { return keeps_rows() || fades(); }
    [[nodiscard]] bool has_faded(const LiveGroup& group) const;
    [[nodiscard]] double current_weight(const LiveGroup& group) const;
    [[nodiscard]] std::vector<Index> live_positions() const;

    [[nodiscard]] bool dwarfs_a_copy(Index rows) const;
    [[nodiscard]] Stream begin_draft() const;
    void allow_interrupt(Index row) const;
    void commit(Stream draft);

    [[nodiscard]] Refusal check_rows(const StreamRows& rows, double* row) const;
    [[nodiscard]] Refusal check_times(const StreamRows& rows) const;
    void reserve(Index rows, Index groups);
    void make_room_for(const StreamRows& rows);
    template <class Change>
    void take_rows(const StreamRows& rows, bool on_a_draft, const Change& change);
    void add_row(const StreamRows& rows, Index at, double* row);
    void replay_rows(const StreamRows& rows, double* row, double* coefs, Replay& outcome,
                     Workspace& workspace);

    [[nodiscard]] Refusal check_removal(const StreamRows& rows, Workspace& workspace) const;
    void remove_rows(const StreamRows& rows, double* row);
    bool remove_row(Index key, const double* row, double weight);
    void count_out(Index at);

    [[nodiscard]] double fading_over(Time elapsed) const;
    void set_now(Time time);
    void pass_time(Time time);
    void age(Index at);
    void drop_faded_groups();
    void slide(Index at, Window::Row row);
    void expire();
    void sum_window_anew();

    void clear_residue();
    Verdict solve_carefully(Solution& solution, bool* unidentified, Workspace& workspace);

    StreamShape shape_;
    Settings settings_;                                 ///< Each solve sets its start.
    std::shared_ptr<const Workspace> settings_memory_;  ///< Never changes, so copies share it.
    std::vector<double> start_;                         ///< Padded.

    Summary summary_;
    Index rows_ = 0;  ///< Not kept where weights fade.
    bool has_spoiled_mean_ = false;
    bool was_accurate_ = true;
    bool is_draft_ = false;  ///< A copy under change, which Ctrl-C may abandon.

    Window window_;
    std::optional<Renewal> renewal_;

    Time now_;        ///< Under decay, it counts the rows.
    double horizon_;  ///< The age at which a group has faded, or 0 if weights do not fade.
    Time faded_before_;
    double log_decay_;
    Index next_to_inspect_ = 0;
};

}  // namespace partialmin
