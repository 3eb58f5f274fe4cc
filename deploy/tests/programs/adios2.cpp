// Writes all that ADIOS2 can, prints all that a stream has, or asks for what cannot be carried: adios2 ROLE CONFIGURATION [columns]
#include <adios2.h>
#include <mpi.h>

#include <complex>
#include <fstream>
#include <iostream>
#include <numeric>

using adios2::Dims;
using adios2::Mode;

static size_t rank, ranks;

#define NUMBERS(DO) \
    DO(char) DO(int8_t) DO(int16_t) DO(int32_t) DO(int64_t) DO(uint8_t) DO(uint16_t) DO(uint32_t) DO(uint64_t) \
    DO(float) DO(double) DO(long double) DO(std::complex<float>) DO(std::complex<double>)

template <class T>
static adios2::Variable<T> variable(adios2::IO io, const std::string &name, const Dims &shape = {}, const Dims &start = {}, const Dims &count = {}) {
    return io.InquireVariable<T>(name) ? io.InquireVariable<T>(name) : io.DefineVariable<T>(name, shape, start, count);
}

template <class T>
static void put_type(adios2::IO io, adios2::Engine engine, size_t step) {
    const std::string name = adios2::GetType<T>();
    const std::vector<T> values = {T(rank + 33), T(T(step + 100) / T(3))};
    engine.Put(variable<T>(io, "array of " + name, {2 * ranks}, {2 * rank}, {2}), values.data(), Mode::Sync);
    engine.Put(variable<T>(io, "value of " + name), values[1]);
    engine.Put(variable<T>(io, "local values of " + name, {adios2::LocalValueDim}), values[0]);
    if (rank == 0) io.DefineAttribute<T>("attribute of " + name, values[1], "", "/", true);
    if (rank == 0) io.DefineAttribute<T>("list", values.data(), 1 + step % 2, "array of " + name, "/", true);
}

static void write(adios2::IO io) {
    adios2::Engine engine = io.Open("stream.bp", Mode::Write);
    for (size_t step = 0; step < 3; step++) {
        engine.BeginStep();
#define PUT(T) put_type<T>(io, engine, step);
        NUMBERS(PUT)
        std::vector<double> padded(5 * 6);
        std::iota(padded.begin(), padded.end(), 100.0 * rank + step);
        auto u = variable<double>(io, "u", {1, 1}, {0, 0}, {1, 1});
        u.SetShape({3 * ranks, 8 + step});
        for (size_t half = 0; half < 2; half++) {
            u.SetSelection({{3 * rank, 4 * half}, {3, 4 + half * step}});
            u.SetMemorySelection({{1 + half, 1 - half}, {5, 6}});
            engine.Put(u, padded.data());
        }
        engine.PerformPuts();
        auto local = variable<double>(io, "local", {}, {}, {1, 1});
        for (size_t block = 0; block <= rank % 2; block++) {
            local.SetSelection({{}, {1 + rank + block, 2 + step}});
            engine.Put(local, padded.data());
        }
        if (rank == 0) engine.Put(variable<std::string>(io, "text"), std::string(step, 'x') + (step ? " größer" : ""));
        engine.Put(variable<std::string>(io, "texts", {adios2::LocalValueDim}), std::string(rank + 1, 'r'));
        if (step == 1) engine.Put(variable<int32_t>(io, "seldom"), 7);
        io.DefineAttribute<std::string>("units", "K", "u");
        const double spacing[] = {0.5, 2};
        io.DefineAttribute<double>("spacing", spacing, 2, "u");
        io.DefineAttribute<double>("fill_value", -999);
        io.DefineAttribute<uint64_t>("largest", UINT64_MAX);
        const std::string names[] = {"a", "", "c"};
        io.DefineAttribute<std::string>("/group/names", names, 3);
        engine.EndStep();
    }
    engine.Close();
}

template <class Values>
static void print(std::ostream &out, const Values &values) {
    for (const auto &value : values) out << ' ' << value;
    out << ';';
}

template <class T>
static void print_variable(std::ostream &out, adios2::Engine engine, adios2::Variable<T> own) {
    std::vector<T> values;
    if (own.ShapeID() == adios2::ShapeID::LocalArray) {
        for (size_t block = 0; block < engine.BlocksInfo(own, engine.CurrentStep()).size(); block++) {
            own.SetBlockSelection(block);
            print(out, own.Count());
            engine.Get(own, values, Mode::Sync);
            print(out, values);
        }
        return;
    }
    print(out, own.Shape());
    if (own.Shape().size() == 2) {
        values.assign(7 * 9, T{});
        own.SetSelection({{rank, 1}, {5, 6}});
        own.SetMemorySelection({{1, 2}, {7, 9}});
        engine.Get(own, values.data());
    } else {
        engine.Get(own, values);
    }
    engine.PerformGets();
    print(out, values);
}

static void read(adios2::IO io) {
    std::ofstream out("rank" + std::to_string(rank) + ".txt");
    out.precision(21);
    adios2::Engine engine = io.Open("stream.bp", Mode::Read);
    while (engine.BeginStep() == adios2::StepStatus::OK) {
        out << "step " << engine.CurrentStep() << '\n';
        for (const auto &[name, _] : io.AvailableVariables(true)) {
            out << name << ": " << io.VariableType(name);
#define PRINT(T) if (io.InquireVariable<T>(name)) print_variable(out, engine, io.InquireVariable<T>(name));
            NUMBERS(PRINT) PRINT(std::string)
            out << '\n';
        }
        for (const auto &[name, _] : io.AvailableAttributes()) {
            out << name << ": " << io.AttributeType(name);
#define ATTRIBUTE(T) if (auto own = io.InquireAttribute<T>(name)) print(out << ' ' << own.IsValue(), own.Data());
            NUMBERS(ATTRIBUTE) ATTRIBUTE(std::string)
            out << '\n';
        }
        engine.EndStep();
    }
    engine.Close();
}

template <class Action>
static void print_refusal(Action action) {
    try {
        action();
        std::cout << "it was not refused\n";
    } catch (const std::exception &error) {
        std::cout << error.what() << '\n';
    }
}

static void misuse(adios2::IO io) {
    double values[4] = {1, 2, 3, 4};
    adios2::Engine engine = io.Open("stream.bp", Mode::Write);
    engine.BeginStep();
    print_refusal([&] { engine.Put(variable<double>(io, "span", {4}, {0}, {4})); });
    print_refusal([&] { engine.Put(variable<double>(io, "columns", {2, adios2::JoinedDim}, {}, {2, 2}), values); });
    print_refusal([&] { engine.Put(variable<std::string>(io, "text"), std::string("a\0b", 3)); });
    engine.Put(variable<double>(io, "rows", {adios2::JoinedDim, 2}, {}, {2, 2}), values);
    auto local = variable<double>(io, "local", {}, {}, {2, 1});
    local.SetSelection({{0, 0}, {2, 1}});
    local.SetMemorySelection({{0, 1}, {2, 2}});
    engine.Put(local, values);
    // ADIOS2's bindings for Python and Fortran give a deferred Put values that are gone before the step ends.
    std::fill(values, values + 4, 0.0);
    engine.EndStep();
    engine.BeginStep();
    io.DefineAttribute<double>("long", std::vector<double>(10'000).data(), 10'000);
    print_refusal([&] { engine.EndStep(); });
    engine.Close();
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    // The last rank of a writer has no part in the stream, as when a code sets some ranks aside.
    int place, size;
    const std::string role = argv[1];
    MPI_Comm_rank(MPI_COMM_WORLD, &place);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const bool is_aside = role == "write" && place == size - 1;
    MPI_Comm communicator;
    MPI_Comm_split(MPI_COMM_WORLD, is_aside, 0, &communicator);
    rank = place;
    ranks = size - (role == "write");
    if (!is_aside) {
        adios2::ADIOS adios(argv[2], communicator);
        adios2::IO io = adios.DeclareIO("io", argc > 3 ? adios2::ArrayOrdering::ColumnMajor : adios2::ArrayOrdering::RowMajor);
        (role == "write" ? write : role == "read" ? read : misuse)(io);
    }
    MPI_Finalize();
}
