// Errors, threads and workspaces.
#include "base/dispatch.hpp"
#include "base/thread_pool.hpp"
#include "c_api/call.hpp"

using namespace partialmin;
using namespace partialmin::c_api;

const char* pm_last_error() {
    return last_error();
}

const char* pm_isa() {
    return active_kernels().isa;
}

pm_status pm_set_num_threads(int count) {
    if (count < 1 || count > 1024)
        return report(PM_INVALID_INPUT, "there may be 1 to 1024 threads");
    set_num_threads(count);
    return PM_OK;
}

pm_status pm_workspace_create(pm_workspace** workspace) {
    return guarded([&] {
        pm_workspace*& result = present(workspace);
        result = new pm_workspace(std::in_place);
        return PM_OK;
    });
}

void pm_workspace_destroy(pm_workspace* workspace) {
    delete workspace;
}
