# What scikit-build-core and the interpreter would tell CMake, for a Python that cannot be asked.
set(SKBUILD 2 CACHE STRING "")
set(PARTIALMIN_WERROR ON CACHE BOOL "")
set(PYBIND11_USE_CROSSCOMPILING ON CACHE BOOL "")
set(PYTHON_IS_DEBUG OFF CACHE BOOL "")
set(PYTHON_MODULE_DEBUG_POSTFIX "" CACHE STRING "")
execute_process(COMMAND python -m pybind11 --cmakedir COMMAND_ERROR_IS_FATAL ANY
                OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE)
set(pybind11_DIR ${folder} CACHE PATH "")
