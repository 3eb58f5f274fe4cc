/* Prints its argument, and this process's place in its own application. */
#include <stdio.h>

#include <slabwire_mpi.h>

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm comm = slabwire_application_comm();
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    printf("%s %d of %d\n", argv[1], rank, size);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
