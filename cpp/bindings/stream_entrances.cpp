// A stream's `add`, `remove` and `update`, without a Python frame.
#include "entrance.hpp"
#include "stream.hpp"

namespace partialmin::bindings {
namespace {

constexpr Name stream_module = "partialmin._regression._stream";

/// The arguments of `add`, `remove` or `update`.
class PublicRows {
public:
    explicit PublicRows(PublicCall& call)
        : self_(call.self<Owner>()),
          z_(call.next<"z">()),
          p_(call.next<"p">()),
          group_(call.next<"group">()),
          weights_(call.keyword<"weights">()) {}

    /// As the engine counts it. None, which a timed stream declines, if it needs reading in full.
    [[nodiscard]] py::object spell(py::handle time) const {
        const bool is_ready = self_ && Owner::slot_of<"_lock">(self_) != nullptr;
        if (time.is_none() || !is_ready || Owner::slot_of<"_is_dated">(self_) == Py_False) {
            return py::reinterpret_borrow<py::object>(time);
        }
        const py::object kind = Owner::current<"_time_kind">(self_);
        return attribute<"partialmin._regression._stream_clock", "spell_plainly">()(time, kind);
    }

    /// What the binding returns under the stream's lock. Null if the label needs Python.
    template <class Binding>
    py::object offer_to(const Binding& binding) const {
        // The lock is the last thing that a stream sets up.
        PyObject* lock = self_ ? Owner::slot_of<"_lock">(self_) : nullptr;
        if (lock == nullptr) return {};
        call_on<"acquire">(lock);
        py::object outcome;
        // Releasing it can throw, so it is no work for a destructor.
        try {
            if (const py::handle key = find_key()) {
                outcome = binding(Owner::slot_of<"_handle">(self_), z_, p_, key, weights_);
            }
        } catch (const std::exception&) {
            call_on<"release">(lock);
            throw;
        }
        call_on<"release">(lock);
        return outcome;
    }

private:
    using Owner = Record<stream_module, "StreamingGroupedNNLS">;
    using LabelKeys = Record<"partialmin._regression._stream_labels", "LabelKeys">;

    template <Name Method>
    static void call_on(PyObject* lock) {
        PyObject* method = attribute<"_thread", "RLock", Method>().ptr();
        const auto call = [&] { return PyObject_Vectorcall(method, &lock, 1, nullptr); };
        if (!py::reinterpret_steal<py::object>(or_sleep_at_exit(call))) {
            throw py::error_already_set();
        }
    }

    [[nodiscard]] py::handle find_key() const {
        PyObject* table = LabelKeys::slot_of<"table">(Owner::slot_of<"_keys">(self_));
        if (table == Py_None) return group_;
        return PyUnicode_CheckExact(group_.ptr()) ? PyDict_GetItem(table, group_.ptr()) : nullptr;
    }

    py::handle self_;
    py::handle z_;
    py::handle p_;
    py::handle group_;
    py::handle weights_;
};

py::object enter_add(PublicCall& call) {
    const PublicRows rows(call);
    const py::object time = rows.spell(call.keyword<"time">());
    if (call.has_more()) return {};
    py::object refusal = rows.offer_to([&](auto... given) { return stream_add(given..., time); });
    return refusal.is_none() ? refusal : py::object();
}

py::object enter_remove(PublicCall& call) {
    const PublicRows rows(call);
    py::object refusal = call.has_more() ? py::object() : rows.offer_to(stream_remove);
    return refusal.is_none() ? refusal : py::object();
}

py::object enter_update(PublicCall& call) {
    const PublicRows row(call);
    const py::object time = row.spell(call.keyword<"time">());
    const py::handle out = call.keyword<"out">();
    if (call.has_more()) return {};
    py::object outcome =
        row.offer_to([&](auto... given) { return stream_update(given..., time, out); });
    if (!outcome || Record<backend_module, "Declined">::holds(outcome)) return {};
    if (!Record<solutions_module, "Tick">::holds(outcome)) return outcome;
    return attribute<"partialmin._regression._stream_reports", "report_tick">()(outcome);
}

}  // namespace

void add_stream_entrances() {
    add_entrance("StreamingGroupedNNLS.add", enter_add);
    add_entrance("StreamingGroupedNNLS.remove", enter_remove);
    add_entrance("StreamingGroupedNNLS.update", enter_update);
}

}  // namespace partialmin::bindings
