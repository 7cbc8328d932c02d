#include "kernels/base/numbers.hpp"

namespace partialmin::kernels {
namespace {

template <class T>
void convert_to(Numbers numbers, Index count, T* __restrict out) {
    with_data(numbers, [&](const auto* data) {
        if (numbers.stride == 1) {
            for (Index i = 0; i < count; ++i) out[i] = static_cast<T>(data[i]);
        } else {
            for (Index i = 0; i < count; ++i) out[i] = static_cast<T>(data[i * numbers.stride]);
        }
    });
}

}  // namespace

void PARTIALMIN_ISA::convert(Numbers numbers, Index count, float* out) {
    convert_to(numbers, count, out);
}

void PARTIALMIN_ISA::convert(Numbers numbers, Index count, double* out) {
    convert_to(numbers, count, out);
}

}  // namespace partialmin::kernels
