# cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(slabwire_examples C Fortran)
find_package(MPI REQUIRED)
find_package(Slabwire 0.1 REQUIRED)

add_executable(particles particles.c)
target_link_libraries(particles Slabwire::static MPI::MPI_C m)

add_executable(heat heat.f90)
target_link_libraries(heat Slabwire::fortran_mpi)

add_executable(pipe pipe.f90)
target_link_libraries(pipe Slabwire::fortran_mpi)
