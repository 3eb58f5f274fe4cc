// What the writing and the reading engine share: their parameters, and their place in the job.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <set>

#include "mapping.hpp"

namespace slabwire {

class Stream : public adios2::plugin::PluginEngineInterface {
  public:
    Stream(adios2::IO io, const std::string &name, adios2::Mode mode) : PluginEngineInterface(io, name, mode) {
        const internals::Io &own = internals::of(io);
        is_column_major = own.array_order == adios2::ArrayOrdering::ColumnMajor;
        for (const auto &[stream, engine] : own.engines) earlier_engines.insert(engine);
        const char *from_environment = std::getenv("SLABWIRE_COUPLING");
        coupling = from_environment ? from_environment : "";
        job = mode == adios2::Mode::Read ? "view" : "sim";
        for (const auto &[key, value] : io.Parameters()) take_parameter(key, value);
        if (coupling.empty()) {
            refuse("no coupling file is named; make one with `slabwire init run.toml`, and give its path as the engine's "
                   "parameter Coupling, or as SLABWIRE_COUPLING");
        }
    }

  protected:
    std::string coupling;
    std::string job;
    std::string source = "sim";
    int policy = SLABWIRE_POLICY_ALL;
    std::string settings;
    // ADIOS2's own engine, which calls this one. It is known once `find_place` has been called.
    internals::Engine *engine = nullptr;

    // Returns this rank's place in the stream's communicator. ADIOS2 lists its engine only after Open, so a stream begins
    // with its first step.
    slabwire_place find_place() {
        std::vector<internals::Engine *> candidates;
        for (const auto &[stream, own] : internals::of(m_IO).engines) {
            internals::expect(own->name == stream);
            if (own->type == "Plugin" && own->mode == m_OpenMode && !own->is_closed && !earlier_engines.count(own)) {
                candidates.push_back(own.get());
            }
        }
        if (candidates.size() > 1) refuse("the IO " + quoted(m_IO.Name()) + " has opened two streams at once; declare an IO for each");
        internals::expect(candidates.size() == 1);
        engine = candidates[0];
        earlier_engines.clear();
        const slabwire_place place{engine->communicator.Rank(), engine->communicator.Size(), 0};
        for (const std::string &key : unused_parameters) {
            if (place.rank == 0) warn("the engine's parameter " + key + " has no effect; settings are in lower case, as in memory=2GiB");
        }
        return place;
    }

    // Converts extents between the program's order and Slabwire's, which is row-major.
    Dims converted(Dims extents) const {
        if (is_column_major) std::reverse(extents.begin(), extents.end());
        return extents;
    }

    static void warn(const std::string &warning) { std::fprintf(stderr, "slabwire: %s\n", warning.c_str()); }

    bool is_column_major;

  private:
    std::set<std::shared_ptr<internals::Engine>> earlier_engines;
    std::vector<std::string> unused_parameters;

    void take_parameter(const std::string &key, const std::string &value) {
        // ADIOS2 takes the first of these itself, and openPMD sets the others for every engine.
        static const std::set<std::string> OF_OTHERS = {"pluginname", "pluginlibrary", "pluginpath", "verbose", "profile", "statslevel", "queuelimit", "collectivemetadata"};
        std::string lower = key;
        for (char &letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
        if (lower == "coupling") {
            coupling = value;
        } else if (lower == "job") {
            job = value;
        } else if (lower == "source") {
            source = value;
        } else if (lower == "policy") {
            if (value != "all" && value != "latest") refuse("the parameter Policy is " + quoted(value) + "; give all or latest");
            policy = value == "all" ? SLABWIRE_POLICY_ALL : SLABWIRE_POLICY_LATEST;
        } else if (OF_OTHERS.count(lower)) {
            return;
        } else if (lower != key) {
            unused_parameters.push_back(key);
        } else if (value.find_first_of(";\n") != std::string::npos) {
            refuse("the parameter " + key + " is " + quoted(value) + ", which has a semicolon or a new line; set it in the coupling file");
        } else {
            settings += key + " = " + value + ";";
        }
    }
};

}  // namespace slabwire
