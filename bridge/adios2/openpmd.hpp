// Says in Slabwire's attributes what openPMD's say: the axes and units of fields, the positions of particles, and the time.
#pragma once

#include <array>
#include <optional>
#include <sstream>

#include "attributes.hpp"

namespace slabwire {

class OpenPmd {
  public:
    OpenPmd(adios2::IO io, slabwire_writer *writer) : io(io), writer(writer) {}

    // Describes the variables of the open step, and sets its time. It does nothing unless the IO holds an openPMD series.
    void describe_step(const std::set<std::string> &variables) {
        if (texts("/openPMD").empty()) return;
        for (const std::string &variable : variables) {
            // A record is either a variable itself, or the parent of its components.
            const std::string record = numbers(variable + "/unitDimension").empty() ? parent_of(variable) : variable;
            describe_units(variable, record);
            if (numbers(record + "/gridSpacing").empty()) {
                describe_particles(variable, parent_of(record));
            } else {
                describe_field(variable, record);
            }
            set_time(record);
        }
    }

  private:
    adios2::IO io;
    slabwire_writer *writer;

    static std::string parent_of(const std::string &path) { return path.substr(0, path.find('/') == std::string::npos ? 0 : path.rfind('/')); }

    std::vector<std::string> texts(const std::string &name) {
        const auto attribute = io.InquireAttribute<std::string>(name);
        return attribute ? attribute.Data() : std::vector<std::string>{};
    }

    std::vector<double> numbers(const std::string &name) {
        std::vector<double> found;
        with_type(io.AttributeType(name), [&](auto *type) {
            using T = std::remove_pointer_t<decltype(type)>;
            if constexpr (std::is_arithmetic_v<T>) {
                for (const T value : io.InquireAttribute<T>(name).Data()) found.push_back(static_cast<double>(value));
            }
        });
        return found;
    }

    double number(const std::string &name, double otherwise) {
        const std::vector<double> found = numbers(name);
        return found.empty() ? otherwise : found[0];
    }

    bool has_variable(const std::string &name) { return !io.VariableType(name).empty(); }

    void describe_units(const std::string &variable, const std::string &record) {
        static const std::array<const char *, 7> BASE_UNITS = {"m", "kg", "s", "A", "K", "mol", "cd"};
        static const std::map<std::string, std::string> USUAL_NAMES = {
            {"m kg s^-3 A^-1", "V/m"}, {"kg s^-2 A^-1", "T"}, {"m^-3 s A", "C/m^3"}, {"m^-2 A", "A/m^2"},
            {"m^2 kg s^-3 A^-1", "V"}, {"m kg s^-1", "kg m/s"}, {"m^2 kg s^-2", "J"}, {"s A", "C"},
        };
        const std::vector<double> powers = numbers(record + "/unitDimension");
        std::ostringstream product;
        product.imbue(std::locale::classic());
        for (size_t base = 0; base < std::min(powers.size(), BASE_UNITS.size()); base++) {
            if (powers[base] == 0) continue;
            product << (product.tellp() > 0 ? " " : "") << BASE_UNITS[base];
            if (powers[base] != 1) product << '^' << powers[base];
        }
        const std::string units = USUAL_NAMES.count(product.str()) ? USUAL_NAMES.at(product.str()) : product.str();
        if (!units.empty()) check(slabwire_describe_text(writer, variable.c_str(), "units", units.c_str()));
        const double factor = number(variable + "/unitSI", 1);
        if (factor != 1) check(slabwire_describe_number(writer, variable.c_str(), "scale_factor", factor));
    }

    // Other geometries have angles or modes among their axes, and keep their indices.
    void describe_field(const std::string &variable, const std::string &record) {
        std::vector<std::string> labels = texts(record + "/axisLabels");
        std::vector<double> spacing = numbers(record + "/gridSpacing");
        std::vector<double> origin = numbers(record + "/gridGlobalOffset");
        std::vector<double> within_cell = numbers(variable + "/position");
        const bool is_cartesian = texts(record + "/geometry") == std::vector<std::string>{"cartesian"};
        if (!is_cartesian || labels.size() != spacing.size() || origin.size() != spacing.size()) return;
        within_cell.resize(spacing.size());
        const double metres = number(record + "/gridUnitSI", 1);
        for (size_t axis = 0; axis < spacing.size(); axis++) {
            origin[axis] = (origin[axis] + within_cell[axis] * spacing[axis]) * metres;
            spacing[axis] *= metres;
        }
        if (texts(record + "/dataOrder") == std::vector<std::string>{"F"}) {
            std::reverse(labels.begin(), labels.end());
            std::reverse(origin.begin(), origin.end());
            std::reverse(spacing.begin(), spacing.end());
        }
        check(describe(writer, variable, "dims", labels, false));
        check(describe(writer, variable, "origin", origin, false));
        check(describe(writer, variable, "spacing", spacing, false));
        check(slabwire_describe_text(writer, variable.c_str(), "axis_units", "m"));
    }

    // A particle lies at its position plus an offset. If each has an offset of its own, no variable holds the sums.
    void describe_particles(const std::string &variable, const std::string &species) {
        std::vector<std::string> columns;
        for (const std::string axis : {"x", "y", "z"}) {
            const std::string position = species + "/position/" + axis;
            const std::string offset = species + "/positionOffset/" + axis;
            if (has_variable(offset)) return;
            columns.push_back(has_variable(position) ? position : "");
            const double shift = number(offset + "/value", 0) * number(offset + "/unitSI", 1);
            if (variable == position && (shift != 0 || number(position + "/unitSI", 1) != 1)) {
                check(slabwire_describe_number(writer, variable.c_str(), "add_offset", shift));
            }
        }
        if (std::count(columns.begin(), columns.end(), "") < 2) check(describe(writer, variable, "coordinates", columns, false));
    }

    void set_time(const std::string &record) {
        for (std::string group = record; !group.empty(); group = parent_of(group)) {
            if (numbers(group + "/timeUnitSI").empty()) continue;
            return check(slabwire_set_time(writer, number(group + "/time", 0) * number(group + "/timeUnitSI", 1)));
        }
    }
};

}  // namespace slabwire
