/* partialmin's C API. docs/embedding.md says which calls allocate, and what threads may share.
 *
 * No function throws, prints or keeps a pointer to its arguments. One that returns
 * PM_INVALID_INPUT or PM_BUSY has changed nothing, and pm_last_error() names the cause.
 * The mathematics is that of the Python functions of the same names.
 */
#ifndef PARTIALMIN_PARTIALMIN_H
#define PARTIALMIN_PARTIALMIN_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C. */
#include <stdint.h>

#ifndef _WIN32
#define PM_API __attribute__((visibility("default")))
#elif defined(PARTIALMIN_EXPORTS)
#define PM_API __declspec(dllexport)
#else
#define PM_API __declspec(dllimport)
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Statuses 0 to 3 are those of Python's Status. 4 is not: here it is PM_INACCURATE, for which
 * Python gives an AccuracyWarning, and there it is Status.DIVERGED, which no function here can
 * return. For 5 to 8 Python raises. From 9 up, a status has one number in both languages. */
typedef enum pm_status {
    PM_OK = 0,
    PM_ITERATION_LIMIT = 1, /* The outputs hold the best feasible point so far. */
    PM_UNBOUNDED = 2,       /* The outputs hold a feasible point. */
    PM_INVALID_INPUT = 3,
    PM_INACCURATE = 4, /* The outputs are filled, but removals have cost a stream its digits. */
    PM_OVERFLOW = 5, /* A stream's answer overflows. No output is written. See pm_stream_update. */
    PM_BUSY = 6,     /* Another thread is using the solver, stream or workspace. */
    PM_OUT_OF_MEMORY = 7,
    PM_INTERNAL_ERROR = 8,
    PM_INFEASIBLE = 9 /* The outputs hold NaN, but for the multipliers. See pm_solution. */
} pm_status;

/* Why the calling thread's last call did not return PM_OK. The text is never freed, but for that
 * of PM_INFEASIBLE, which names rows, and lasts until the thread gets that status again or ends. */
PM_API const char* pm_last_error(void);

/* "baseline", "avx2" or "avx512": the best that this CPU supports. */
PM_API const char* pm_isa(void);

/* How many threads a large call may use, for the whole process. The default is 1. */
PM_API pm_status pm_set_num_threads(int count);

/* Arrays */

typedef enum pm_dtype { PM_FLOAT32, PM_FLOAT64, PM_INT32, PM_INT64, PM_UINT8 } pm_dtype;

/* A view of aligned memory. A vector is one column. Strides count elements, and those of an input
 * may be 0 or negative. Data, targets and scores are floats; labels and weights may be of any type.
 * An output is contiguous. That of an array kernel has the type of the first input, and may be
 * that very array if it has its shape. That of a solver holds doubles. Other overlaps are refused.
 * An optional array may be NULL. */
typedef struct pm_array {
    const void* data;
    int64_t dtype; /* A pm_dtype. */
    int64_t rows;
    int64_t columns;
    int64_t row_stride;
    int64_t column_stride;
} pm_array;

/* A contiguous matrix, row by row. */
static inline pm_array pm_matrix(const void* data, pm_dtype dtype, int64_t rows, int64_t columns) {
    pm_array array = {data, dtype, rows, columns, columns, 1};
    return array;
}

static inline pm_array pm_vector(const void* data, pm_dtype dtype, int64_t size) {
    return pm_matrix(data, dtype, size, 1);
}

/* Scratch memory, which grows to fit the largest call that it has served. Wherever one is asked
 * for, NULL means one that belongs to the calling thread. Each pm_*_destroy accepts NULL. */
typedef struct pm_workspace pm_workspace;
PM_API pm_status pm_workspace_create(pm_workspace** workspace);
PM_API void pm_workspace_destroy(pm_workspace* workspace);

/* Groups */

typedef struct pm_groups pm_groups;

/* Numbers the distinct labels, which are int32, int64 or finite float64, in rising order. */
PM_API pm_status pm_groups_from_labels(const pm_array* labels, pm_groups** groups);

/* Codes are int32 or int64, from 0 to count - 1. Groups may be empty. */
PM_API pm_status pm_groups_from_codes(const pm_array* codes, int64_t count, pm_groups** groups);

/* Group g has the rows from offsets[g] to before offsets[g + 1]. There are count + 1 offsets. */
PM_API pm_status pm_groups_from_offsets(const int64_t* offsets, int64_t count, pm_groups** groups);
PM_API void pm_groups_destroy(pm_groups* groups);

/* These give 0 or NULL for NULL. The pointers live as long as the groups. */
PM_API int64_t pm_groups_count(const pm_groups* groups);
PM_API int64_t pm_groups_rows(const pm_groups* groups);
PM_API const int32_t* pm_groups_codes(const pm_groups* groups); /* One per row. */
PM_API const int64_t* pm_groups_sizes(const pm_groups* groups); /* One per group. */

/* Projection. Weights are optional. The means have a row per group. */

PM_API pm_status pm_group_means(const pm_array* z, const pm_groups* groups, const pm_array* weights,
                                const pm_array* out, pm_workspace* workspace);
PM_API pm_status pm_project(const pm_array* z, const pm_groups* groups, const pm_array* weights,
                            const pm_array* out, pm_workspace* workspace);
PM_API pm_status pm_demean(const pm_array* z, const pm_groups* groups, const pm_array* weights,
                           const pm_array* out, pm_workspace* workspace);

/* Segments and ranking losses. Exposures and list weights are optional. Losses are sums. Labels,
 * exposures and list weights must lie within about 1e+-15 (float32) or 1e+-145, or be 0. */

PM_API pm_status pm_segment_logsumexp(const pm_array* x, const pm_groups* groups,
                                      const pm_array* out, pm_workspace* workspace);
PM_API pm_status pm_segment_softmax(const pm_array* x, const pm_groups* groups, const pm_array* out,
                                    pm_workspace* workspace);
PM_API pm_status pm_segment_log_softmax(const pm_array* x, const pm_groups* groups,
                                        const pm_array* out, pm_workspace* workspace);
PM_API pm_status pm_optimal_u(const pm_array* scores, const pm_groups* groups,
                              const pm_array* exposure, const pm_array* out,
                              pm_workspace* workspace);

typedef struct pm_items {
    const pm_array* scores;
    const pm_array* labels;
    const pm_array* exposure;
    const pm_array* list_weights;
} pm_items;

PM_API pm_status pm_listwise_loss(const pm_items* items, const pm_groups* groups, double* loss,
                                  const pm_array* grad, pm_workspace* workspace);
PM_API pm_status pm_listwise_hessian_diagonal(const pm_items* items, const pm_groups* groups,
                                              const pm_array* out, pm_workspace* workspace);
PM_API pm_status pm_listwise_hvp(const pm_items* items, const pm_groups* groups,
                                 const pm_array* vector, const pm_array* out,
                                 pm_workspace* workspace);

typedef struct pm_flattening {
    const pm_array* list_id; /* Contiguous int32 or int64. */
    const pm_array* u;
    const pm_array* sizes; /* Optional, like the totals. */
    const pm_array* totals;
    const double* linear_above; /* NULL for none. */
    int64_t sparse;             /* If not 0, grad_u has an entry per row rather than per list. */
} pm_flattening;

PM_API pm_status pm_flattened_loss(const pm_items* items, const pm_flattening* flattening,
                                   double* loss, const pm_array* grad, const pm_array* grad_u,
                                   pm_workspace* workspace);

/* Least squares with constraints and penalties */

/* All zeros, or a NULL pointer to it, asks for x >= 0 and nothing else. It will gain no fields. */
typedef struct pm_options {
    const pm_array* lower; /* One entry per variable, or one for all. NULL means 0. */
    const pm_array* upper; /* The same. NULL means infinity. */
    const pm_array* start; /* A guess, feasible or not. */
    const double* total;   /* Adds sum(x) = *total. */
    double l2;
    int64_t max_iterations; /* 0 for the default. */
} pm_options;

/* The same options in a form that can grow, for the functions whose names end in _sized:
 *
 *     pm_sized_options options = {.size = sizeof options, .l2 = 0.5};
 *
 * New fields go at the end, and 0 always means the default. The library reads the first `size`
 * bytes, and gives later fields their defaults. It takes a struct from a newer header if all the
 * bytes that it does not know are 0, and otherwise returns PM_INVALID_INPUT. So zero the struct
 * before you set its fields. A NULL pointer to it asks for x >= 0 and nothing else.
 *
 * To half the sum of squares, the penalties add sum(l1 |x|) + sum(l2 x^2) / 2 + |penalty x|^2 / 2.
 * The matrices have a column per variable, and a vector with an entry per variable is one row. */
typedef struct pm_sized_options {
    int64_t size; /* In bytes: a multiple of 8, from 8 to 4096. */
    const pm_array* lower;
    const pm_array* upper;
    const pm_array* start;
    const double* total;
    double l2;
    int64_t max_iterations;
    const pm_array* l1;      /* One entry per variable, or one for all. NULL means 0. */
    const pm_array* l2_each; /* The same, in place of `l2`, which must then be 0. */
    const pm_array* penalty;
    const pm_array* constraints;       /* Adds lower <= constraints x <= upper, with these: */
    const pm_array* constraints_lower; /* One entry per row, or one for all. NULL means no limit. */
    const pm_array* constraints_upper;
} pm_sized_options;

/* The caller sets the arrays, and the solver the rest.
 *
 * `dual` has an entry per variable, and may have one more for each row of the constraints. Those
 * get the multipliers: >= 0 at a row's lower limit, <= 0 at its upper one, and otherwise 0. After
 * PM_INFEASIBLE, the ones that are not 0 mark rows which conflict. */
typedef struct pm_solution {
    const pm_array* x;
    const pm_array* dual; /* Optional. */
    double value;         /* The residual norm, or for pm_nnls_gram the objective. */
    double kkt;
    int64_t iterations;
} pm_solution;

PM_API pm_status pm_nnls(const pm_array* a, const pm_array* b, const pm_array* weights,
                         const pm_options* options, pm_solution* solution, pm_workspace* workspace);
PM_API pm_status pm_nnls_sized(const pm_array* a, const pm_array* b, const pm_array* weights,
                               const pm_sized_options* options, pm_solution* solution,
                               pm_workspace* workspace);
PM_API pm_status pm_nnls_gram(const pm_array* h, const pm_array* c, const pm_options* options,
                              pm_solution* solution, pm_workspace* workspace);
PM_API pm_status pm_nnls_gram_sized(const pm_array* h, const pm_array* c,
                                    const pm_sized_options* options, pm_solution* solution,
                                    pm_workspace* workspace);

/* `unidentified`, of uint8, gets a flag per column. It and the intercepts are optional. */
PM_API pm_status pm_grouped_nnls(const pm_array* z, const pm_array* p, const pm_groups* groups,
                                 const pm_array* weights, const pm_options* options,
                                 pm_solution* solution, const pm_array* intercepts,
                                 const pm_array* unidentified, pm_workspace* workspace);
PM_API pm_status pm_grouped_nnls_sized(const pm_array* z, const pm_array* p,
                                       const pm_groups* groups, const pm_array* weights,
                                       const pm_sized_options* options, pm_solution* solution,
                                       const pm_array* intercepts, const pm_array* unidentified,
                                       pm_workspace* workspace);

/* Problem i has row i of `targets`, and the matrix `stride` elements after that of problem i - 1:
 * with 0, all share `a`. `x` has a row per problem. `statuses`, of uint8, gets a pm_status for
 * each, and the call returns PM_OK whatever they are. The weights serve all, and there may be no
 * start. */
PM_API pm_status pm_nnls_batch(const pm_array* a, int64_t stride, const pm_array* targets,
                               const pm_array* weights, const pm_options* options,
                               const pm_array* x, const pm_array* rnorms, const pm_array* statuses,
                               pm_workspace* workspace);
PM_API pm_status pm_nnls_batch_sized(const pm_array* a, int64_t stride, const pm_array* targets,
                                     const pm_array* weights, const pm_sized_options* options,
                                     const pm_array* x, const pm_array* rnorms,
                                     const pm_array* statuses, pm_workspace* workspace);

/* A copy of one matrix, for many targets. Each solve starts from the last answer. */
typedef struct pm_solver pm_solver;
PM_API pm_status pm_solver_create(const pm_array* a, const pm_array* weights,
                                  const pm_options* options, pm_solver** solver);
PM_API pm_status pm_solver_create_sized(const pm_array* a, const pm_array* weights,
                                        const pm_sized_options* options, pm_solver** solver);
PM_API void pm_solver_destroy(pm_solver* solver);
PM_API pm_status pm_solver_solve(pm_solver* solver, const pm_array* b, pm_solution* solution,
                                 pm_workspace* workspace);

/* Grouped NNLS on rows that come and go. Values must lie within +-1e100, and weights below 1e50. */
typedef struct pm_stream pm_stream;

/* A window of 0 and a decay of 1 mean none, and at most one may be used. The options may not have a
 * start. */
PM_API pm_status pm_stream_create(int64_t features, int64_t window, double decay,
                                  const pm_options* options, pm_stream** stream);
PM_API pm_status pm_stream_create_sized(int64_t features, int64_t window, double decay,
                                        const pm_sized_options* options, pm_stream** stream);

/* A stream whose rows have times. A span keeps the rows with time > newest - span, and a half-life
 * halves the weights per that much time. One of the two is positive, and the other 0. */
PM_API pm_status pm_stream_create_timed(int64_t features, double span, double halflife,
                                        const pm_sized_options* options, pm_stream** stream);
PM_API void pm_stream_destroy(pm_stream* stream);

/* z has a row for each of the labels, which are int32 or int64. Weights are optional. */
PM_API pm_status pm_stream_add(pm_stream* stream, const pm_array* z, const pm_array* p,
                               const pm_array* labels, const pm_array* weights,
                               pm_workspace* workspace);
PM_API pm_status pm_stream_remove(pm_stream* stream, const pm_array* z, const pm_array* p,
                                  const pm_array* labels, const pm_array* weights,
                                  pm_workspace* workspace);

/* Adds one row, given as a vector, and solves for the coefficients. After PM_OVERFLOW the stream
 * holds the row and can still be used, and `coef` is as it was. */
PM_API pm_status pm_stream_update(pm_stream* stream, const pm_array* z, double p, int64_t label,
                                  double weight, const pm_array* coef, pm_workspace* workspace);

/* The same with times, which are NULL unless the stream is a timed one. There is one per row, or
 * one for all. They may repeat, and may not go back. Those of int64 keep every digit. */
PM_API pm_status pm_stream_add_at(pm_stream* stream, const pm_array* z, const pm_array* p,
                                  const pm_array* labels, const pm_array* weights,
                                  const pm_array* times, pm_workspace* workspace);
PM_API pm_status pm_stream_update_at(pm_stream* stream, const pm_array* z, double p, int64_t label,
                                     double weight, const pm_array* time, const pm_array* coef,
                                     pm_workspace* workspace);

/* Updates with each row in turn. `coefs` has the shape of z, row by row. One bad row refuses them
 * all. After PM_OVERFLOW the stream holds every row, and those that overflowed have NaN. */
PM_API pm_status pm_stream_replay(pm_stream* stream, const pm_array* z, const pm_array* p,
                                  const pm_array* labels, const pm_array* weights,
                                  const pm_array* times, const pm_array* coefs,
                                  pm_workspace* workspace);

/* Adds the rows of another stream, which is left as it is. */
PM_API pm_status pm_stream_merge(pm_stream* stream, pm_stream* other);
PM_API pm_status pm_stream_group_count(pm_stream* stream, int64_t* count);

/* As pm_grouped_nnls. The optional `labels`, of int64, gets those of the live groups in order. */
PM_API pm_status pm_stream_solve(pm_stream* stream, pm_solution* solution, const pm_array* labels,
                                 const pm_array* intercepts, const pm_array* unidentified,
                                 pm_workspace* workspace);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
