// Groups, and the projection onto their means.

#include "c_api/call.hpp"
#include "c_api/handles.hpp"
#include "groups/projection.hpp"

using namespace partialmin;
using namespace partialmin::c_api;

namespace {

pm_status hand_over(std::optional<Partition> partition, pm_groups** groups, const char* message) {
    pm_groups*& result = present(groups);
    if (!partition) throw Invalid{message};
    result = new pm_groups{std::move(*partition)};
    return PM_OK;
}

pm_status run(ProjectionOp op, const pm_array* z_array, const pm_groups* groups,
              const pm_array* weights_array, const pm_array* out_array, pm_workspace* workspace) {
    return guarded([&] {
        Call call(workspace);
        const Partition& partition = present(groups).partition;
        const Matrix z = call.floats(z_array, "z must hold floats");
        require(z.rows == partition.rows(), "z must have as many rows as the groups cover");
        const Numbers weights = call.weights(weights_array, z.rows);
        const bool per_row = op != ProjectionOp::means;
        const MutableMatrix out = call.output(
            out_array, z.dtype, per_row ? z.rows : partition.groups(), z.columns, per_row,
            "out must have the type and the columns of z, and a row per row or, for means, per "
            "group");
        require(project_groups(op, z, partition, weights, out, call.workspace()),
                "weights must be finite and non-negative");
        return PM_OK;
    });
}

}  // namespace

pm_status pm_groups_from_labels(const pm_array* labels, pm_groups** groups) {
    return guarded([&] {
        const char* rule = "labels must be a vector of int32, int64 or finite float64";
        const Index rows = present(labels).rows;
        return hand_over(Partition::factorize(Call(nullptr).vector(labels, rows, rule), rows),
                         groups, rule);
    });
}

pm_status pm_groups_from_codes(const pm_array* codes, int64_t count, pm_groups** groups) {
    return guarded([&] {
        const char* rule =
            "codes must be a vector of int32 or int64 from 0 to count - 1, which is below 2^31";
        const Index rows = present(codes).rows;
        return hand_over(
            Partition::from_codes(Call(nullptr).vector(codes, rows, rule), rows, count), groups,
            rule);
    });
}

pm_status pm_groups_from_offsets(const int64_t* offsets, int64_t count, pm_groups** groups) {
    return guarded([&] {
        return hand_over(Partition::from_offsets(&present(offsets), count), groups,
                         "offsets must start at 0 and never fall, for fewer than 2^31 groups");
    });
}

void pm_groups_destroy(pm_groups* groups) {
    delete groups;
}

int64_t pm_groups_count(const pm_groups* groups) {
    return groups != nullptr ? groups->partition.groups() : 0;
}

int64_t pm_groups_rows(const pm_groups* groups) {
    return groups != nullptr ? groups->partition.rows() : 0;
}

const int32_t* pm_groups_codes(const pm_groups* groups) {
    return groups != nullptr ? groups->partition.codes() : nullptr;
}

const int64_t* pm_groups_sizes(const pm_groups* groups) {
    return groups != nullptr ? groups->partition.sizes() : nullptr;
}

pm_status pm_group_means(const pm_array* z, const pm_groups* groups, const pm_array* weights,
                         const pm_array* out, pm_workspace* workspace) {
    return run(ProjectionOp::means, z, groups, weights, out, workspace);
}

pm_status pm_project(const pm_array* z, const pm_groups* groups, const pm_array* weights,
                     const pm_array* out, pm_workspace* workspace) {
    return run(ProjectionOp::project, z, groups, weights, out, workspace);
}

pm_status pm_demean(const pm_array* z, const pm_groups* groups, const pm_array* weights,
                    const pm_array* out, pm_workspace* workspace) {
    return run(ProjectionOp::demean, z, groups, weights, out, workspace);
}
