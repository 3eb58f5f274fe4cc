// Slabwire as an engine plug-in for ADIOS2. `deploy/install --adios2` builds it, and docs/adios2.md says how to use it.

#include "reader.hpp"
#include "writer.hpp"

using adios2::plugin::PluginEngineInterface;

#pragma GCC visibility push(default)
extern "C" {

PluginEngineInterface *EngineCreate(adios2::IO io, const std::string &name, const adios2::Mode mode) {
    if (mode == adios2::Mode::Read) return new slabwire::Reader(io, name, mode);
    return new slabwire::Writer(io, name, mode);
}

void EngineDestroy(PluginEngineInterface *engine) { delete engine; }
}
#pragma GCC visibility pop
