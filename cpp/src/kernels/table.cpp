#include "kernels/table.hpp"

namespace partialmin::kernels::PARTIALMIN_ISA {

constinit const Table table = {PARTIALMIN_ISA_NAME, &scans,     &projection,  &segments,
                               &segment_columns,    &flattened, &row_passes,  &solvers,
                               &constrained,        &batches,   &moments,     &ranker,
                               &coordinates,        &effects,   &likelihoods, &ranked};

}  // namespace partialmin::kernels::PARTIALMIN_ISA
