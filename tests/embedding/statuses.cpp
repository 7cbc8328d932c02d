// Reaches the statuses that ordinary calls never give, and checks what each leaves behind.
#include <partialmin/partialmin.h>

#include <functional>
#include <thread>
#include <utility>

#include "checks.hpp"
#include "watched_new.hpp"

namespace {

thread_local std::function<void()>* intruder = nullptr;

/// Holds `call` at its first allocation, while `rival` runs from start to end on another thread.
/// Returns the rival's status.
pm_status status_during(const std::function<pm_status()>& call,
                        const std::function<pm_status()>& rival) {
    pm_status status = PM_INTERNAL_ERROR;
    std::function<void()> run_rival = [&] { status = rival(); };
    intruder = &run_rival;
    expect(call() == PM_OK);
    expect(std::exchange(intruder, nullptr) == nullptr);
    return status;
}

/// A new workspace, which must allocate in its first call.
struct Scratch {
    Scratch() { pm_workspace_create(&handle); }
    Scratch(const Scratch&) = delete;
    ~Scratch() { pm_workspace_destroy(handle); }

    pm_workspace* handle = nullptr;
};

struct Vector {
    explicit Vector(std::initializer_list<double> given) : values(given) {}
    Vector(const Vector&) = delete;

    mutable Doubles values;  ///< The library writes to outputs through `array`.
    pm_array array = pm_vector(values.data(), PM_FLOAT64, std::ssize(values));
};

int64_t group_count(pm_stream* stream) {
    int64_t count = -1;
    pm_stream_group_count(stream, &count);
    return count;
}

void check_busy_workspace_and_solver() {
    const Vector a{1, 1}, b{2, 4}, x{0}, rivals_x{-7};
    pm_solution solution{&x.array, nullptr, 0, 0, 0};
    pm_solution rivals{&rivals_x.array, nullptr, 0, 0, 0};
    const Scratch shared;
    const auto nnls = [&](pm_solution* answer) {
        return pm_nnls(&a.array, &b.array, nullptr, nullptr, answer, shared.handle);
    };
    expect(status_during([&] { return nnls(&solution); }, [&] { return nnls(&rivals); }) ==
           PM_BUSY);

    pm_solver* solver = nullptr;
    pm_solver_create(&a.array, nullptr, nullptr, &solver);
    const Scratch own;
    const auto solve = [&] { return pm_solver_solve(solver, &b.array, &solution, own.handle); };
    const auto rival = [&] { return pm_solver_solve(solver, &b.array, &rivals, nullptr); };
    expect(status_during(solve, rival) == PM_BUSY);
    expect(near(x.values, {3}) && rivals_x.values[0] == -7);
    expect(rival() == PM_OK && near(rivals_x.values, {3}) && nnls(&rivals) == PM_OK);
    pm_solver_destroy(solver);
}

void check_busy_stream() {
    pm_stream* stream = nullptr;
    pm_stream_create(1, 0, 1, nullptr, &stream);
    const Vector z{1}, coef{0}, rivals_coef{-7};
    const Scratch own;
    const auto tick = [&] {
        return pm_stream_update(stream, &z.array, 1, 5, 1, &coef.array, own.handle);
    };
    const auto rival = [&] {
        return pm_stream_update(stream, &z.array, 1, 6, 1, &rivals_coef.array, nullptr);
    };
    expect(status_during(tick, rival) == PM_BUSY);
    expect(group_count(stream) == 1 && rivals_coef.values[0] == -7);
    expect(rival() == PM_OK && group_count(stream) == 2);
    pm_stream_destroy(stream);
}

/// With coef[0] >= 1e300, the rows (0, 0) and (1e10, 1) of one group need coef[1] = -1e310.
void check_overflow() {
    const Vector lower{1e300, -INFINITY}, origin{0, 0}, steep{1e10, 1}, coef{0, 0}, zero{0};
    const pm_options options{&lower.array, nullptr, nullptr, nullptr, 0, 0};
    pm_stream* stream = nullptr;
    pm_stream_create(2, 0, 1, &options, &stream);
    expect(pm_stream_update(stream, &origin.array, 0, 5, 1, &coef.array, nullptr) == PM_OK);
    const Doubles before = coef.values;
    expect(pm_stream_update(stream, &steep.array, 0, 5, 1, &coef.array, nullptr) == PM_OVERFLOW);
    expect(coef.values == before);

    // The row is still there: the fit overflows again, until the row is removed.
    const Vector intercept{-7};
    pm_solution solution{&coef.array, nullptr, -7, 0, 0};
    const auto solve = [&] {
        return pm_stream_solve(stream, &solution, nullptr, &intercept.array, nullptr, nullptr);
    };
    expect(solve() == PM_OVERFLOW);
    expect(coef.values == before && intercept.values[0] == -7 && solution.value == -7);
    const int32_t label = 5;
    const pm_array labels = pm_vector(&label, PM_INT32, 1);
    const pm_array row = pm_matrix(steep.values.data(), PM_FLOAT64, 1, 2);
    expect(pm_stream_remove(stream, &row, &zero.array, &labels, nullptr, nullptr) == PM_OK);
    expect(group_count(stream) == 1);
    expect(solve() == PM_OK && coef.values == before && intercept.values[0] == 0);
    pm_stream_destroy(stream);
}

}  // namespace

void on_allocation() {
    if (intruder != nullptr) std::thread(*std::exchange(intruder, nullptr)).join();
}

int main() {
    check_busy_workspace_and_solver();
    check_busy_stream();
    check_overflow();
    return conclude(pm_isa());
}
