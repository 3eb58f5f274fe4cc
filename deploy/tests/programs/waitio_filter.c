/* Prints its rank and size in a group of all ranks. It uses WaitIO's `truef`, unless DEFINITION gives it its own. */
#include <mpi.h>

#include "waitio.h"

#ifdef DEFINITION
DEFINITION truef(int pbid, int rank) { return pbid >= 0 && rank < 2; }
#endif

int main(int argc, char **argv) {
    waitio_filter_func_t filters[] = {truef};
    int order[] = {1}, rank, size;
    MPI_Init(&argc, &argv);
    /* As under a launcher that tells MPI its size in a way of its own. */
    unsetenv("OMPI_COMM_WORLD_SIZE");
    unsetenv("PMI_SIZE");
    unsetenv("OMPI_MCA_orte_ess_num_procs");
    if (waitio_init(100)) return 1;
    waitio_group_t group = waitio_create_group(0, filters, order);
    if (waitio_group_rank(group, &rank) || waitio_group_size(group, &size)) return 1;
    printf("%d of %d\n", rank, size);
    return waitio_finalize() || MPI_Finalize();
}
