/* Calls each function that takes a pm_options, as a program of the first release would. */
#include <partialmin/partialmin.h>
#include <stdio.h>

/* An error with any header but the released one. */
typedef int pm_sized_options;

static double x = 0;

static void show(pm_status status) {
    printf("%d:%.6g ", (int)status, x);
    x = -1;
}

int main(void) {
    const double z_values[] = {-1, 1}, p_values[] = {-6, 6}, h_value = 2, c_value = 12;
    const double one = 1, five = 5, seven = 7;
    const int64_t offsets[] = {0, 2};
    const pm_array z = pm_vector(z_values, PM_FLOAT64, 2), p = pm_vector(p_values, PM_FLOAT64, 2);
    const pm_array h = pm_vector(&h_value, PM_FLOAT64, 1), c = pm_vector(&c_value, PM_FLOAT64, 1);
    const pm_array low = pm_vector(&seven, PM_FLOAT64, 1), high = pm_vector(&five, PM_FLOAT64, 1);
    const pm_array answer = pm_vector(&x, PM_FLOAT64, 1);
    pm_solution solution = {.x = &answer};

    /* Without options x is 6, and with l2 it is 12 / (2 + l2). */
    show(pm_nnls(&z, &p, NULL, NULL, &solution, NULL));
    show(pm_nnls(&z, &p, NULL, &(pm_options){.l2 = 1}, &solution, NULL));
    show(pm_nnls(&z, &p, NULL, &(pm_options){.max_iterations = -1}, &solution, NULL));
    show(pm_nnls(&z, &p, NULL, &(pm_options){.start = &p}, &solution, NULL));
    show(pm_nnls_gram(&h, &c, &(pm_options){.total = &one}, &solution, NULL));

    pm_groups* groups = NULL;
    pm_groups_from_offsets(offsets, 1, &groups);
    show(pm_grouped_nnls(&z, &p, groups, NULL, &(pm_options){.lower = &low}, &solution, NULL, NULL,
                         NULL));
    pm_groups_destroy(groups);

    double rnorm = 0;
    uint8_t status = 0;
    const pm_array targets = pm_matrix(p_values, PM_FLOAT64, 1, 2);
    const pm_array rnorms = pm_vector(&rnorm, PM_FLOAT64, 1);
    const pm_array statuses = pm_vector(&status, PM_UINT8, 1);
    show(pm_nnls_batch(&z, 0, &targets, NULL, &(pm_options){.upper = &high}, &answer, &rnorms,
                       &statuses, NULL));

    pm_solver* solver = NULL;
    pm_solver_create(&z, NULL, &(pm_options){.l2 = 2}, &solver);
    show(pm_solver_solve(solver, &p, &solution, NULL));
    pm_solver_destroy(solver);

    pm_stream* stream = NULL;
    const int32_t label_values[] = {0, 0};
    const pm_array labels = pm_vector(label_values, PM_INT32, 2);
    pm_stream_create(1, 0, 1, &(pm_options){.l2 = 4}, &stream);
    pm_stream_add(stream, &z, &p, &labels, NULL, NULL);
    show(pm_stream_solve(stream, &solution, NULL, NULL, NULL, NULL));
    pm_stream_destroy(stream);
    return 0;
}
