// Grouped NNLS on rows that come and go. docs/mathematics.md has the method.
#pragma once

#include <memory>

#include "regression/grouped_nnls.hpp"
#include "regression/renewal.hpp"

namespace partialmin {

struct StreamShape {
    Index features = 0;
    Index window = 0;  ///< 0 for none.
    double decay = 1;
};

struct StreamRows {
    Matrix z;
    Numbers p;
    Numbers keys;     ///< int32 or int64.
    Numbers weights;  ///< Absent for weights of 1.
};

/// Why a change was not made. The stream is then exactly as it was.
enum class Refusal : std::uint8_t {
    none,
    bad_numbers,  ///< Not finite, too large to square, or a negative weight.
    forgetful,    ///< A stream with a window or decay cannot remove or merge.
    other_width,
    unknown_group,  ///< Also more rows than the group has.
    wrong_weight,   ///< The group cannot have held rows of such weights.
};

/// A stream in plain arrays, in the order of the pickle format. Groups are sorted by key.
struct StreamState {
    std::vector<double> scatter;
    std::vector<Index> keys;
    std::vector<Index> counts;    ///< Per group: rows, rows with weight, and age.
    std::vector<double> moments;  ///< Per group: weight (high, low), turnover, mean (high, low).
    std::vector<Index> row_keys;  ///< The window, oldest first.
    std::vector<double> rows;     ///< Per row of the window: z, p and weight.
    std::vector<double> start;
    std::vector<double> epsilons;  ///< The coarsest precision that each feature has had.
    bool has_spoiled_mean = false;
};

class Stream {
public:
    static constexpr Index most_features = 1 << 14;
    static constexpr double largest_value = 1e100;
    static constexpr double largest_weight = 1e50;

    /// Empty if the shape or an option is unusable. The options may not have a total, and
    /// their start is not used.
    static std::optional<Stream> make(StreamShape shape, const SolverOptions& options);

    [[nodiscard]] Index features() const { return shape_.features; }

    /// Each row costs O(d^2). A window is summed anew before 1000 times as much scatter has passed
    /// through it as is left. That takes one tick of O(window d^2) only if it was not foreseen.
    Refusal add(const StreamRows& rows, Workspace& workspace);
    Refusal remove(const StreamRows& rows, Workspace& workspace);
    Refusal merge(const Stream& other);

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
    [[nodiscard]] bool forgets() const { return shape_.window > 0 || shape_.decay < 1; }
    [[nodiscard]] bool has_faded(const LiveGroup& group) const;
    [[nodiscard]] double current_weight(const LiveGroup& group) const;
    [[nodiscard]] std::vector<Index> live_positions() const;

    [[nodiscard]] bool dwarfs_a_copy(Index rows) const;
    [[nodiscard]] Stream begin_draft() const;
    void allow_interrupt(Index row) const;
    void commit(Stream draft);

    void add_rows(const StreamRows& rows, Workspace& workspace);
    void remove_rows(const StreamRows& rows, double* row);
    void reserve(Index rows, Index groups);
    Index add_row(Index key, const double* row, double weight);
    void age(Index at);
    void drop_faded_groups();
    bool remove_row(Index key, const double* row, double weight);
    [[nodiscard]] Refusal check_removal(const StreamRows& rows, Workspace& workspace) const;
    void slide(Index at, Window::Row row);
    void sum_window_anew();
    void clear_residue();
    Verdict solve_carefully(Solution& solution, bool* unidentified, Workspace& workspace);

    StreamShape shape_;
    Settings settings_;
    std::shared_ptr<const Workspace> settings_memory_;  ///< Never changes, so copies share it.
    std::vector<double> start_;                         ///< Padded.

    Summary summary_;
    Index rows_ = 0;  ///< Not kept under decay.
    bool has_spoiled_mean_ = false;
    bool was_accurate_ = true;
    bool is_draft_ = false;  ///< A copy under change, which Ctrl-C may abandon.

    Window window_;
    std::optional<Renewal> renewal_;

    Index now_ = 0;
    Index horizon_;  ///< The age at which a group has faded.
    double log_decay_;
    Index next_to_inspect_ = 0;
};

}  // namespace partialmin
