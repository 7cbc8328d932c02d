// Labels that are no numbers, factorised without making a Python object for each row.
#include "arrow_text.hpp"
#include "bindings.hpp"
#include "groups/text_numbering.hpp"

// It needs Python.h before it.
#include <datetime.h>

namespace partialmin::bindings {
namespace {

/// The partition, and the list of its groups' labels.
py::object factorize_arrow(py::handle capsule) {
    ArrowText column;
    if (!column.open(capsule)) return wrong_form();
    const auto read = [&](Index first, std::span<std::string_view> texts) {
        column.read(first, texts);
        return true;
    };
    std::optional<Partition> built = in_core(10 * column.rows(), [&](Workspace&) {
        return Partition::factorize_text({read, true}, column.rows());
    });
    if (!built) return declined(Verdict::out_of_range);
    py::list labels(built->groups());
    for (Index group = 0; group < built->groups(); ++group) {
        std::string_view text;
        column.read(built->first_rows()[group], {&text, 1});
        labels[group] = py::str(text.data(), text.size());
    }
    return Exchanged<"LabelledPartition">()
        .set<"partition">(to_python(std::move(*built)))
        .set<"labels">(labels)
        .done();
}

/// The entries of a vector of any NumPy type.
struct Entries {
    explicit Entries(py::handle object) {
        require(py::isinstance<py::array>(object));
        const auto array = py::reinterpret_borrow<py::array>(object);
        require(array.ndim() == 1);
        data = static_cast<const char*>(array.data());
        rows = array.shape(0);
        stride = array.strides(0);
        width = array.itemsize();
        kind = array.dtype().kind();
    }

    [[nodiscard]] PyObject* object_at(Index row) const {
        PyObject* object = nullptr;
        std::memcpy(static_cast<void*>(&object), data + row * stride, sizeof(PyObject*));
        return object == nullptr ? Py_None : object;
    }

    const char* data;
    Index rows;
    Index stride;
    Index width;
    char kind;
};

/// No data unless it is a plain string that UTF-8 can hold.
std::string_view utf8_of(PyObject* object) {
    if (!PyUnicode_CheckExact(object)) return {};
    if (PyUnicode_IS_COMPACT_ASCII(object)) {
        return {static_cast<const char*>(PyUnicode_DATA(object)),
                static_cast<std::size_t>(PyUnicode_GET_LENGTH(object))};
    }
    Py_ssize_t size = 0;
    const char* bytes = PyUnicode_AsUTF8AndSize(object, &size);
    if (bytes != nullptr) return {bytes, static_cast<std::size_t>(size)};
    PyErr_Clear();
    return {};
}

/// Objects lie all over the heap, so they are fetched ahead.
void prefetch_objects(const Entries& entries, Index first, Index count) {
    for (Index row = first; row < std::min(first + count, entries.rows); ++row) {
        const auto* object = reinterpret_cast<const char*>(entries.object_at(row));
        __builtin_prefetch(object);
        __builtin_prefetch(object + cache_line);
    }
}

/// For an array of objects that are all strings. It keeps the GIL.
py::object factorize_strings(py::handle objects) {
    const Entries entries(objects);
    require(entries.kind == 'O');
    const auto read = [&](Index row, std::span<std::string_view> texts) {
        prefetch_objects(entries, row + std::ssize(texts), std::ssize(texts));
        return std::ranges::all_of(texts, [&](std::string_view& text) {
            text = utf8_of(entries.object_at(row++));
            return text.data() != nullptr;
        });
    };
    std::optional<Partition> built = Partition::factorize_text({read}, entries.rows);
    return built ? to_python(std::move(*built)) : wrong_form();
}

/// Bytes for objects, which are the same only if the objects are equal.
class Spellings {
public:
    void spell(const Entries& entries, Index row, std::span<std::string_view> texts) {
        size_ = 0;
        ends_.clear();
        for (std::size_t done = 0; done < texts.size(); ++done) {
            append_object(entries.object_at(row++), true);
            ends_.push_back(size_);
        }
        for (std::size_t at = 0, start = 0; at < texts.size(); start = ends_[at++]) {
            texts[at] = {bytes_.data() + start, ends_[at] - start};
        }
    }

private:
    void append(const void* data, std::size_t size) {
        if (size_ + size > bytes_.size()) bytes_.resize(2 * (size_ + size));
        std::memcpy(bytes_.data() + size_, data, size);
        size_ += size;
    }

    template <class T>
    void append_tagged(char tag, const T& value) {
        append(&tag, 1);
        append(static_cast<const void*>(&value), sizeof value);
    }

    void append_text(char tag, std::string_view text) {
        append_tagged(tag, text.size());
        append(text.data(), text.size());
    }

    /// Whatever is of none of these types is spelled by its address.
    // NOLINTNEXTLINE(misc-no-recursion): one level deep.
    void append_object(PyObject* object, bool may_be_tuple) {
        if (const std::string_view text = utf8_of(object); text.data() != nullptr) {
            append_text('s', text);
        } else if (may_be_tuple && PyTuple_CheckExact(object)) {
            append("t", 1);
            for (Index at = 0; at < PyTuple_GET_SIZE(object); ++at) {
                append_object(PyTuple_GET_ITEM(object, at), false);
            }
        } else if (PyDate_CheckExact(object)) {
            append_tagged('d', reinterpret_cast<PyDateTime_Date*>(object)->data);
        } else if (PyFloat_CheckExact(object)) {
            append_tagged('f', PyFloat_AS_DOUBLE(object));
        } else if (PyBytes_CheckExact(object)) {
            append_text('b',
                        {PyBytes_AS_STRING(object), static_cast<std::size_t>(Py_SIZE(object))});
        } else if (const std::optional<Index> integer = read_integer(object)) {
            append_tagged('i', *integer);
        } else {
            append_tagged('p', reinterpret_cast<std::uintptr_t>(object));
        }
    }

    std::vector<char> bytes_;
    std::size_t size_ = 0;
    std::vector<std::size_t> ends_;
};

/// Rows in one group have equal labels, but equal labels may be in several, and in any order.
py::object gather_copies(py::handle labels) {
    const Entries entries(labels);
    Spellings spellings;
    const auto read = [&](Index row, std::span<std::string_view> texts) {
        if (entries.kind == 'O') {
            prefetch_objects(entries, row + std::ssize(texts), std::ssize(texts));
            spellings.spell(entries, row, texts);
            return true;
        }
        for (std::string_view& text : texts) {
            text = {entries.data + row++ * entries.stride, static_cast<std::size_t>(entries.width)};
        }
        return true;
    };
    std::optional<Partition> built =
        Partition::factorize_text({read, entries.kind != 'O'}, entries.rows);
    return built ? to_python(std::move(*built)) : declined(Verdict::out_of_range);
}

}  // namespace

void bind_labels(py::module_& module) {
    PyDateTime_IMPORT;
    if (PyDateTimeAPI == nullptr) throw py::error_already_set();
    define<factorize_arrow, "capsule">(module, "factorize_arrow");
    define<factorize_strings, "objects">(module, "factorize_strings");
    define<gather_copies, "labels">(module, "gather_copies");
}

}  // namespace partialmin::bindings
