// Link this to a program that holds the core, and it runs on the baseline instruction set.
#include "base/dispatch.hpp"

extern const bool is_on_baseline = partialmin::select_isa("baseline");
