// What a stream's bindings share with its entrances.
#pragma once

#include "bindings.hpp"

namespace partialmin::bindings {

py::object stream_add(py::handle handle, py::handle z, py::handle p, py::handle keys,
                      py::handle weights, py::handle times);
py::object stream_remove(py::handle handle, py::handle z, py::handle p, py::handle keys,
                         py::handle weights);
py::object stream_update(py::handle handle, py::handle z, py::handle p, py::handle key,
                         py::handle weight, py::handle time, py::handle out);

void add_stream_entrances();

}  // namespace partialmin::bindings
