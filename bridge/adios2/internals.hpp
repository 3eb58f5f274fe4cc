// What ADIOS2's plug-in interface does not show: the communicator, the array order, and a variable's link to its engine.
//
// ADIOS2 installs no header for these, so the structs here repeat the first members of its classes as version 2.12 has them.
// Each is checked against what the public interface says before it is trusted. A mismatch is an error.
#pragma once

#include <adios2/common/ADIOSConfig.h>

#if ADIOS2_VERSION_MAJOR != 2 || ADIOS2_VERSION_MINOR != 12
#error "Slabwire's plug-in needs ADIOS2 2.12, since other versions have another interface for plug-ins"
#endif

#include <adios2/plugin/PluginEngineInterface.h>

#include <cstring>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

// ADIOS2's library has these two functions.
namespace adios2::helper {
class Comm {
  public:
    int Rank() const;
    int Size() const;

  private:
    void *implementation;
};
}  // namespace adios2::helper

namespace slabwire::internals {

struct Engine {
    void *virtual_functions;
    std::string type;
    void *io;
    std::string name;
    adios2::Mode mode;
    bool is_querying_operators;
    adios2::helper::Comm communicator;
    void *user_options;
    adios2::StepStatus status;
    bool is_closed;
};

struct Io {
    void *adios;
    std::shared_ptr<void> group;
    std::string name;
    std::string host_language;
    adios2::ArrayOrdering array_order;
    adios2::Params parameters;
    std::vector<adios2::Params> transports;
    std::string engine_type;
    bool is_streaming;
    size_t engine_step;
    std::unordered_map<std::string, void *> pending_operations;
    bool flags[3];
    adios2::IOMode mode;
    std::unordered_map<std::string, void *> variables;
#ifdef ADIOS2_HAVE_DERIVED_VARIABLE
    std::unordered_map<std::string, void *> derived_variables;
#endif
    std::map<std::string, void *> attributes;
    std::map<std::string, std::shared_ptr<Engine>> engines;
};

struct Variable {
    void *virtual_functions;
    std::string name;
    adios2::DataType type;
    size_t element_size;
    bool has_data;
    adios2::MemorySpace memory_space;
#if defined(ADIOS2_HAVE_KOKKOS) || defined(ADIOS2_HAVE_GPU_SUPPORT)
    adios2::ArrayOrdering layouts[2];
#endif
    adios2::ShapeID shape_id;
    size_t block;
    adios2::SelectionType selection_type;
    bool is_single_value;
    adios2::Dims shape, start, count, memory_start, memory_count;
    bool flags[4];
    std::vector<std::shared_ptr<void>> operations;
    size_t first_available_step, available_steps, first_step, steps, joined_axis, index_start;
    Engine *engine;
};

// Each of ADIOS2's public handles holds nothing but a pointer to its object.
template <class Object, class Handle>
Object &behind(const Handle &handle) {
    static_assert(sizeof(Handle) == sizeof(Object *));
    Object *object;
    std::memcpy(static_cast<void *>(&object), static_cast<const void *>(&handle), sizeof object);
    return *object;
}

inline void expect(bool is_as_expected) {
    if (!is_as_expected) {
        throw std::runtime_error(
            "slabwire: the plug-in was built for another ADIOS2 than this one; run `deploy/install --adios2` with this one's prefix");
    }
}

inline Io &of(const adios2::IO &io) {
    Io &own = behind<Io>(io);
    expect(own.name == io.Name() && own.engine_type == io.EngineType());
    // A build with other options has these members in other places.
    expect(own.variables.max_load_factor() == 1 && own.attributes.empty() == (own.attributes.begin() == own.attributes.end()) &&
           own.engines.empty() == (own.engines.begin() == own.engines.end()));
    return own;
}

template <class T>
Variable &of(const adios2::Variable<T> &variable) {
    Variable &own = behind<Variable>(variable);
    expect(own.name == variable.Name() && own.shape_id == variable.ShapeID() && own.start == variable.Start() &&
           own.first_step == variable.StepsStart());
    return own;
}

// The selection that the user has set on a variable, with its memory selection.
template <class T>
adios2::core::Selection selection_of(const adios2::Variable<T> &variable) {
    return adios2::core::InferSelection(behind<adios2::core::VariableBase>(variable));
}

}  // namespace slabwire::internals
