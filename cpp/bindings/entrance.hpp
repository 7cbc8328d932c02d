// Compiled entrances to the public calls that are timed in nanoseconds.
//
// A Python frame with keyword defaults costs a third of such a call. An entrance stands in for the
// Python function: it answers a well-formed call itself, and passes any other on unchanged.
#pragma once

#include "fast_call.hpp"

namespace partialmin::bindings {

/// The arguments of a public call, as the user wrote them.
class PublicCall {
public:
    PublicCall(PyObject* const* arguments, Py_ssize_t count, PyObject* names)
        : keywords{names, arguments + count}, arguments_(arguments), count_(count) {}

    /// The next positional parameter. None if it is missing, which no kernel accepts.
    template <Name Word>
    py::handle next() {
        return read_ < count_ ? arguments_[read_++] : keyword<Word>();
    }

    template <Name Word>
    py::handle keyword() {
        return keywords.take<Word>();
    }

    /// The instance that a method was called on, or null if it is of another class.
    template <class Class>
    py::handle self() {
        return count_ > 0 && Class::includes(arguments_[0]) ? arguments_[read_++] : nullptr;
    }

    [[nodiscard]] bool has_more_positional() const { return read_ < count_; }
    [[nodiscard]] bool has_more() const { return has_more_positional() || keywords.has_more(); }

    Keywords keywords;

private:
    PyObject* const* arguments_;
    Py_ssize_t count_;
    Py_ssize_t read_ = 0;
};

/// Returns null for a call that it leaves to Python, and has then changed nothing.
using Entrance = py::object (*)(PublicCall&);

/// Python's `entrance(name, function)` can then wrap a function in it.
void add_entrance(std::string_view name, Entrance entrance);

/// Whether the current thread or task runs on the extension.
bool is_native();

}  // namespace partialmin::bindings
