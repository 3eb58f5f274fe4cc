// A program that knows only ADIOS2, and takes its engine from adios2.xml: adios2 write|read N STEPS SELECTION
// An N^3 field of doubles, split along the first axis among writers and the second among readers.
// SELECTION: full, or plane (one index of the last axis). SST has no strided selection.
#include <adios2.h>
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

using std::size_t;

static double median(std::vector<double> v) {
    std::sort(v.begin(), v.end());
    return v[v.size() / 2];
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const bool writer = std::string(argv[1]) == "write";
    const size_t n = std::stoul(argv[2]), steps = std::stoul(argv[3]);
    const std::string selection = argv[4];
    const size_t lo = n * rank / size, mine = n * (rank + 1) / size - lo;
    {
        adios2::ADIOS adios("adios2.xml", MPI_COMM_WORLD);
        auto io = adios.DeclareIO("peer");
        if (writer) {
            std::vector<double> field(mine * n * n), stalls;
            for (size_t i = 0; i < field.size(); i++) field[i] = double(lo * n * n + i);
            auto u = io.DefineVariable<double>("u", {n, n, n}, {lo, 0, 0}, {mine, n, n});
            auto engine = io.Open("stream", adios2::Mode::Write);
            for (size_t step = 0; step < steps; step++) {
                double t = MPI_Wtime();
                engine.BeginStep();
                engine.Put(u, field.data());
                engine.EndStep();
                stalls.push_back(MPI_Wtime() - t);
            }
            engine.Close();
            if (rank == 0) printf("{\"put\": %g}\n", median(stalls));
        } else {
            const bool plane = selection == "plane";
            std::vector<double> got(n * mine * (plane ? 1 : n));
            auto engine = io.Open("stream", adios2::Mode::Read);
            double start = 0;
            size_t seen = 0;
            while (engine.BeginStep() == adios2::StepStatus::OK) {
                auto u = io.InquireVariable<double>("u");
                u.SetSelection({{0, lo, plane ? n / 2 : 0}, {n, mine, plane ? 1 : n}});
                engine.Get(u, got.data());
                engine.EndStep();
                if (got.back() != double(((n - 1) * n + lo + mine - 1) * n + (plane ? n / 2 : n - 1))) MPI_Abort(MPI_COMM_WORLD, 3);
                if (seen++ == 0) start = MPI_Wtime();
            }
            double rate = (seen - 1) / (MPI_Wtime() - start);
            engine.Close();
            if (rank == 0) printf("{\"rate\": %g}\n", rate);
        }
    }
    MPI_Finalize();
}
