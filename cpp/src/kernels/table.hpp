// The boundary between the core and its hot loops. Each instruction set fills one Table.
//
// Each family defines its entries in kernels/<family>/table.hpp, so a change to one rebuilds no
// other. Kernels check nothing unless they say so, and run on the caller's thread.
#pragma once

namespace partialmin::kernels {

struct Scans;
struct Projection;
struct Segments;
struct SegmentColumns;
struct Flattened;
struct RowPasses;
struct Solvers;
struct ConstrainedSolvers;
struct Batches;
struct Moments;
struct Ranker;
struct Coordinates;
struct Effects;
struct Likelihoods;
struct Ranked;

struct Table {
    const char* isa;
    const Scans* scans;
    const Projection* projection;
    const Segments* segments;
    const SegmentColumns* segment_columns;
    const Flattened* flattened;
    const RowPasses* row_passes;
    const Solvers* solvers;
    const ConstrainedSolvers* constrained;
    const Batches* batches;
    const Moments* moments;
    const Ranker* ranker;
    const Coordinates* coordinates;
    const Effects* effects;
    const Likelihoods* likelihoods;
    const Ranked* ranked;
};

#ifdef PARTIALMIN_ISA
namespace PARTIALMIN_ISA {
extern const Scans scans;
extern const Projection projection;
extern const Segments segments;
extern const SegmentColumns segment_columns;
extern const Flattened flattened;
extern const RowPasses row_passes;
extern const Solvers solvers;
extern const ConstrainedSolvers constrained;
extern const Batches batches;
extern const Moments moments;
extern const Ranker ranker;
extern const Coordinates coordinates;
extern const Effects effects;
extern const Likelihoods likelihoods;
extern const Ranked ranked;
extern const Table table;
}  // namespace PARTIALMIN_ISA
#endif

}  // namespace partialmin::kernels
