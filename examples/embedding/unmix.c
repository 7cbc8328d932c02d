/* Finds the shares of three materials in each of a few pixels, through the C API. */
#include <math.h>
#include <partialmin/partialmin.h>
#include <stdio.h>

enum { BANDS = 4, MATERIALS = 3, PIXELS = 3 };

int main(void) {
    const double spectra[BANDS][MATERIALS] = {
        {0.1, 0.5, 0.9}, {0.2, 0.7, 0.4}, {0.8, 0.3, 0.2}, {0.9, 0.1, 0.6}};
    const double pixels[PIXELS][BANDS] = {
        {0.3, 0.45, 0.55, 0.5}, {NAN, 0, 0, 0}, {0.7, 0.35, 0.35, 0.675}};
    const double whole = 1;
    const pm_sized_options options = {.size = sizeof options, .total = &whole};
    const pm_array a = pm_matrix(spectra, PM_FLOAT64, BANDS, MATERIALS);
    pm_solver* solver = NULL;
    if (pm_solver_create_sized(&a, NULL, &options, &solver) != PM_OK) {
        fprintf(stderr, "%s\n", pm_last_error());
        return 1;
    }

    double shares[MATERIALS] = {0};
    const pm_array x = pm_vector(shares, PM_FLOAT64, MATERIALS);
    pm_solution solution = {.x = &x};
    for (int pixel = 0; pixel < PIXELS; ++pixel) {
        const pm_array b = pm_vector(pixels[pixel], PM_FLOAT64, BANDS);
        if (pm_solver_solve(solver, &b, &solution, NULL) == PM_OK) {
            printf("pixel %d: %.3f %.3f %.3f\n", pixel, shares[0], shares[1], shares[2]);
        } else {
            printf("pixel %d: %s\n", pixel, pm_last_error());
        }
    }
    pm_solver_destroy(solver);
    return 0;
}
