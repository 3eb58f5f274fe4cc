/* LAMMPS melts a crystal of two kinds of atom, and each rank puts the atoms that it holds. A reader, or the page,
 * steers the thermostat's temperature. LAMMPS also writes every step to melt.dump.
 *
 *   mpicc lammps.c -o melt $(pkg-config --cflags --libs slabwire liblammps)
 *   mpiexec -n 2 ./melt run.toml [STEPS]
 */
#define LAMMPS_LIB_MPI
#include <lammps/library.h>
#include <slabwire_mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const char *const SETUP = "units lj\n"
                                 "lattice fcc 0.8442\n"
                                 "region box block 0 8 0 6 0 6\n"
                                 "create_box 2 box\n"
                                 "create_atoms 1 box\n"
                                 "region right block 3.9 INF INF INF INF INF\n"
                                 "set region right type 2\n"
                                 "mass * 1.0\n"
                                 "pair_style lj/cut 2.5\n"
                                 "pair_coeff * * 1.0 1.0\n"
                                 "velocity all create 0.5 2718 loop geom\n"
                                 "variable target equal 0.5\n"
                                 "fix move all nve\n"
                                 "fix thermostat all temp/berendsen v_target 0.5 0.05\n"
                                 "dump atoms all custom 20 melt.dump id type x y z vx vy vz\n"
                                 "dump_modify atoms format float %.17g\n";

static void check(int status) {
    if (status != SLABWIRE_OK) {
        fprintf(stderr, "melt: %s\n", slabwire_message());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

/* LAMMPS keeps the rows of a vector end to end, so the first row's address is that of them all. */
static const void *rows_of(void *lammps, const char *name) {
    double **rows = lammps_extract_atom(lammps, name);
    return rows ? rows[0] : NULL;
}

static void put_atoms(slabwire_writer *writer, void *lammps) {
    const size_t count[] = {(size_t)lammps_extract_setting(lammps, "nlocal"), 3};
    const slabwire_block positions = {.data = rows_of(lammps, "x"), .type = SLABWIRE_DOUBLE, .axes = 2, .count = count};
    const slabwire_block velocities = {.data = rows_of(lammps, "v"), .type = SLABWIRE_DOUBLE, .axes = 2, .count = count};
    const slabwire_block types = {.data = lammps_extract_atom(lammps, "type"), .type = SLABWIRE_INT32, .axes = 1, .count = count};
    const slabwire_block ids = {.data = lammps_extract_atom(lammps, "id"), .type = SLABWIRE_INT32, .axes = 1, .count = count};
    check(slabwire_put_mesh(writer, "atoms", &(slabwire_piece){.points = &positions, .global_ids = &ids}));
    check(slabwire_put_field(writer, "atoms", "type", &types, "points"));
    check(slabwire_put_field(writer, "atoms", "velocity", &velocities, "points"));
}

int main(int argc, char **argv) {
    char *options[] = {"melt", "-screen", "none", "-log", "none"}, command[80];
    int rank, steps = argc > 2 ? atoi(argv[2]) : 1000;
    slabwire_writer *writer;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    void *lammps = lammps_open(5, options, MPI_COMM_WORLD, NULL);
    lammps_commands_string(lammps, SETUP);

    check(slabwire_writer_open_mpi(&writer, argc > 1 ? argv[1] : "run.toml", "sim", MPI_COMM_WORLD, NULL));
    check(slabwire_declare(writer, "thermostat", SLABWIRE_DOUBLE, 0.5, 0.05, 5));
    for (int step = 1; step <= steps; step++) {
        double target;
        check(slabwire_steer_mpi(writer, MPI_COMM_WORLD, SLABWIRE_FOREVER));
        check(slabwire_value_of(writer, "thermostat", &target));
        snprintf(command, sizeof command, "variable target equal %.17g", target);
        lammps_command(lammps, command);
        lammps_command(lammps, "run 20 post no");

        const double temperature = lammps_get_thermo(lammps, "temp");
        check(slabwire_begin_step(writer, lammps_get_thermo(lammps, "time")));
        put_atoms(writer, lammps);
        if (rank == 0)
            check(slabwire_put(writer, "temperature", &(slabwire_block){.data = &temperature, .type = SLABWIRE_DOUBLE}, NULL, NULL));
        check(slabwire_end_step(writer));
    }
    check(slabwire_writer_close(&writer, NULL));
    lammps_close(lammps);
    MPI_Finalize();
    return 0;
}
