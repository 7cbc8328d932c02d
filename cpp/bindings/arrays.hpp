// NumPy arrays as the core's views. This is the only file that knows how an array is laid out.
#pragma once

#include <pybind11/numpy.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "base/overlap.hpp"

namespace partialmin::bindings {

namespace py = pybind11;

/// A borrowed ndarray of up to two dimensions that the core can read where it lies.
/// A vector counts as one column.
class Array {
public:
    /// Called once, at import. Loading releases the GIL, so a function-local static would deadlock
    /// threads that race to make the first call.
    static void load_numpy() { api_ = &Api::get(); }

    /// Empty for anything else, subclasses included, since a mask would be lost.
    static std::optional<Array> borrow(py::handle object) {
        const std::optional<Dtype> dtype = readable_dtype(object);
        if (!dtype) return {};
        const int axes = py::detail::array_proxy(object.ptr())->nd;
        return axes == 1 || axes == 2 ? std::optional(Array(object, *dtype, 0)) : std::nullopt;
    }

    /// `count` matrices of floats: either a 3-D array, or one matrix for all.
    static std::optional<MatrixStack> borrow_stack(py::handle object, Index count) {
        const std::optional<Dtype> dtype = readable_dtype(object);
        if (dtype != Dtype::float32 && dtype != Dtype::float64) return {};
        const auto* array = py::detail::array_proxy(object.ptr());
        const Dtype type = dtype.value_or(Dtype::float64);
        if (array->nd == 2) return MatrixStack{Array(object, type, 0).matrix()};
        if (array->nd != 3 || array->dimensions[0] != count) return {};
        return MatrixStack{Array(object, type, 1).matrix(), stride_of(object, type, 0)};
    }

    static std::optional<Array> borrow_floats(py::handle object) {
        const std::optional<Array> array = borrow(object);
        return array && array->has_floats() ? array : std::nullopt;
    }

    static std::optional<Array> borrow_vector(py::handle object, Index size) {
        const std::optional<Array> array = borrow(object);
        return array && array->is_vector_of(size) ? array : std::nullopt;
    }

    /// A new uninitialised array; a vector if `columns` is absent.
    static py::object create(Dtype dtype, Index rows, std::optional<Index> columns = {},
                             bool fortran_order = false) {
        const std::array<Py_intptr_t, 2> shape = {rows, columns.value_or(0)};
        return steal(api_->PyArray_NewFromDescr_(api_->PyArray_Type_, descriptor(dtype),
                                                 columns ? 2 : 1, shape.data(), nullptr, nullptr,
                                                 fortran_order ? 1 : 0, nullptr));
    }

    /// A vector in memory that `owner` keeps alive.
    static py::object expose(const void* data, Dtype dtype, Index size, py::handle owner,
                             bool writable = false) {
        static constexpr Index nothing = 0;  // NumPy takes a null pointer as a request to allocate.
        const Py_intptr_t shape = size;
        py::object array = steal(api_->PyArray_NewFromDescr_(
            api_->PyArray_Type_, descriptor(dtype), 1, &shape, nullptr,
            const_cast<void*>(size > 0 ? data : &nothing),  // NOLINT(*-const-cast)
            writable ? Api::NPY_ARRAY_WRITEABLE_ : 0, nullptr));
        api_->PyArray_SetBaseObject_(array.ptr(), owner.inc_ref().ptr());
        return array;
    }

    static void make_read_only(py::handle array) {
        py::detail::array_proxy(array.ptr())->flags &= ~Api::NPY_ARRAY_WRITEABLE_;
    }

    /// A NumPy float32 or float64.
    static py::object scalar(double value, Dtype dtype) {
        auto single = static_cast<float>(value);
        const py::object type = steal(descriptor(dtype));
        void* data = dtype == Dtype::float32 ? static_cast<void*>(&single) : &value;
        return steal(api_->PyArray_Scalar_(data, type.ptr(), nullptr));
    }

    /// The memory of what create() returned.
    template <class T = void>
    static T* data_of(py::handle array) {
        return reinterpret_cast<T*>(py::detail::array_proxy(array.ptr())->data);
    }

    /// Copies a tile into a matrix of its shape that create() returned.
    static void fill(py::handle array, Tile tile) {
        for (Index row = 0; row < tile.rows; ++row) {
            std::copy_n(tile[row], tile.columns, data_of<double>(array) + row * tile.columns);
        }
    }

    [[nodiscard]] Dtype dtype() const { return view_.dtype; }
    [[nodiscard]] Index rows() const { return view_.rows; }
    [[nodiscard]] Index columns() const { return view_.columns; }
    [[nodiscard]] bool is_vector() const { return is_vector_; }
    [[nodiscard]] bool is_vector_of(Index size) const { return is_vector_ && rows() == size; }
    [[nodiscard]] Numbers numbers() const { return {view_.data, dtype(), view_.row_stride}; }
    [[nodiscard]] MutableMatrix mutable_matrix() const { return view_; }

    [[nodiscard]] Matrix matrix() const {
        return {view_.data, dtype(), rows(), columns(), view_.row_stride, view_.column_stride};
    }

    [[nodiscard]] bool has_floats() const {
        return dtype() == Dtype::float32 || dtype() == Dtype::float64;
    }

    [[nodiscard]] bool can_be_keys() const {
        return numbers().are_ids() || dtype() == Dtype::float64;
    }

    /// Whether the core may write here. Contiguity rules out entries that share memory.
    [[nodiscard]] bool is_writable_block() const {
        constexpr int contiguous = Api::NPY_ARRAY_C_CONTIGUOUS_ | Api::NPY_ARRAY_F_CONTIGUOUS_;
        return (flags_ & Api::NPY_ARRAY_WRITEABLE_) != 0 && (flags_ & contiguous) != 0;
    }

    [[nodiscard]] bool is_same_view(const Array& other) const {
        return partialmin::is_same_view(matrix(), other.matrix());
    }

    [[nodiscard]] bool may_overlap(const Array& other) const {
        return partialmin::may_overlap(matrix(), other.matrix());
    }

private:
    using Api = py::detail::npy_api;

    /// The rows lie along `axis`.
    Array(py::handle object, Dtype dtype, int axis) {
        const auto* array = py::detail::array_proxy(object.ptr());
        flags_ = array->flags;
        is_vector_ = array->nd == 1;
        view_ = {array->data,
                 dtype,
                 array->dimensions[axis],
                 is_vector_ ? 1 : array->dimensions[axis + 1],
                 stride_of(object, dtype, axis),
                 is_vector_ ? 1 : stride_of(object, dtype, axis + 1)};
    }

    static std::optional<Dtype> readable_dtype(py::handle object) {
        if (Py_TYPE(object.ptr()) != api_->PyArray_Type_) return {};
        const auto* array = py::detail::array_proxy(object.ptr());
        const auto* descr = py::detail::array_descriptor_proxy(array->descr);
        // Arrays from ctypes spell out the machine's own order.
        constexpr char swapped = std::endian::native == std::endian::little ? '>' : '<';
        const bool native_order = descr->byteorder != swapped;
        const bool aligned = (array->flags & Api::NPY_ARRAY_ALIGNED_) != 0;
        return native_order && aligned ? dtype_of(array->descr) : std::nullopt;
    }

    /// NumPy puts anything in the stride of an axis that has one entry.
    static Index stride_of(py::handle object, Dtype dtype, int axis) {
        const auto* array = py::detail::array_proxy(object.ptr());
        if (array->dimensions[axis] <= 1) return 1;
        return array->strides[axis] >> std::countr_zero<std::uint64_t>(item_size(dtype));
    }

    static py::object steal(PyObject* object) {
        if (object == nullptr) throw py::error_already_set();
        return py::reinterpret_steal<py::object>(object);
    }

    /// By number, since the descriptors of unpickled arrays are copies. One type may have two
    /// numbers: on Windows, C's long is an int, and there and on Apple's chips long double is
    /// double.
    static std::optional<Dtype> dtype_of(PyObject* descriptor) {
        const auto* descr = py::detail::array_descriptor2_proxy(descriptor);
        const int number = descr->type_num;
        if (number == Api::NPY_DOUBLE_) return Dtype::float64;
        if (number == Api::NPY_FLOAT_) return Dtype::float32;
        if (number == Api::NPY_INT64_ || number == Api::NPY_LONGLONG_) return Dtype::int64;
        // NOLINTNEXTLINE(misc-redundant-expression): they differ on Windows.
        if (number == Api::NPY_INT32_ || number == Api::NPY_INT_) return Dtype::int32;
        if (number == Api::NPY_BOOL_ || number == Api::NPY_UINT8_) return Dtype::uint8;
        if (number == Api::NPY_LONGDOUBLE_ && descr->elsize == 8) return Dtype::float64;
        return {};
    }

    static PyObject* descriptor(Dtype dtype) {
        constexpr std::array<int, 5> numbers = {Api::NPY_FLOAT_, Api::NPY_DOUBLE_, Api::NPY_INT32_,
                                                Api::NPY_INT64_, Api::NPY_BOOL_};
        return api_->PyArray_DescrFromType_(numbers[static_cast<int>(dtype)]);
    }

    static inline Api* api_ = nullptr;
    MutableMatrix view_;
    int flags_;
    bool is_vector_;
};

}  // namespace partialmin::bindings
