#pragma once

#include <atomic>
#include <stdexcept>
#include <utility>

namespace partialmin {

class InUse : public std::runtime_error {
public:
    InUse() : std::runtime_error("this solver is in use by another thread; give each its own") {}
};

/// A value that one caller at a time may use. A second one gets InUse, and never waits.
template <class T>
class Exclusive {
public:
    template <class... Arguments>
    explicit Exclusive(std::in_place_t, Arguments&&... arguments)
        : value_(std::forward<Arguments>(arguments)...) {}

    class Lease {
    public:
        explicit Lease(Exclusive& owner) : owner_(owner) {
            if (owner.in_use_.exchange(true, std::memory_order_acquire)) throw InUse();
        }
        Lease(const Lease&) = delete;
        Lease& operator=(const Lease&) = delete;
        ~Lease() { owner_.in_use_.store(false, std::memory_order_release); }

        T* operator->() const { return &owner_.value_; }
        T& operator*() const { return owner_.value_; }

    private:
        Exclusive& owner_;
    };

    Lease lease() { return Lease(*this); }

    /// For reading what no holder of a lease changes.
    [[nodiscard]] const T& without_lease() const { return value_; }

private:
    T value_;
    std::atomic<bool> in_use_ = false;
};

}  // namespace partialmin
