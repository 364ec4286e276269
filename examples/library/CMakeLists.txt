# The same program with CMake, for an installed tdc:
#
#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && build/host
cmake_minimum_required(VERSION 3.16)
project(image_host C)

find_package(td 0.1 REQUIRED)
td_add_library(image image.td)

add_executable(host host.c)
target_link_libraries(host PRIVATE image)
