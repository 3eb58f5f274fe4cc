// Carries ADIOS2's attributes in Slabwire's, which hold only texts, signed integers and doubles.
#pragma once

#include "mapping.hpp"

namespace slabwire {

// A list's type has this after the name of its elements' type.
inline const std::string LIST = "[]";

// These have an entry for each axis.
inline const std::set<std::string> KEYS_BY_AXIS = {"dims", "origin", "spacing", "coordinates", "axis_units"};

// Slabwire takes only one number for this key. So an ADIOS2 attribute of that name is carried under the other.
inline const std::string FILL_VALUE = "fill_value";
inline const std::string CARRIED_FILL_VALUE = "adios2/fill_value";

// Sets an attribute of a variable. A complex number becomes two doubles, and a long double the integers that hold its bits.
template <class T>
int describe(slabwire_writer *writer, const std::string &variable, const std::string &key, const std::vector<T> &values, bool is_single) {
    const char *name = variable.c_str();
    if constexpr (IS_TEXT<T>) {
        std::vector<const char *> texts;
        for (const std::string &text : values) {
            if (text.find('\0') != std::string::npos) refuse("the attribute " + quoted(key) + " has a NUL character; leave it out");
            texts.push_back(text.c_str());
        }
        if (is_single) return slabwire_describe_text(writer, name, key.c_str(), texts[0]);
        return slabwire_describe_texts(writer, name, key.c_str(), texts.data(), texts.size());
    } else if constexpr (std::is_same_v<T, long double>) {
        std::vector<int64_t> words(values.size() * sizeof(T) / sizeof(int64_t));
        std::copy_n(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T), reinterpret_cast<char *>(words.data()));
        return describe(writer, variable, key, words, false);
    } else if constexpr (IS_COMPLEX<T>) {
        std::vector<double> parts;
        for (const T &value : values) parts.insert(parts.end(), {value.real(), value.imag()});
        return describe(writer, variable, key, parts, false);
    } else if constexpr (std::is_integral_v<T>) {
        const std::vector<int64_t> integers(values.begin(), values.end());
        if (is_single) return slabwire_describe_integer(writer, name, key.c_str(), integers[0]);
        return slabwire_describe_integers(writer, name, key.c_str(), integers.data(), integers.size());
    } else {
        const std::vector<double> numbers(values.begin(), values.end());
        if (is_single) return slabwire_describe_number(writer, name, key.c_str(), numbers[0]);
        return slabwire_describe_numbers(writer, name, key.c_str(), numbers.data(), numbers.size());
    }
}

// Whether `describe` gives a reader that knows nothing of ADIOS2 these very values.
template <class T>
bool is_plain(const std::vector<T> &values) {
    if constexpr (std::is_same_v<T, uint64_t>) {
        return std::all_of(values.begin(), values.end(), [](uint64_t value) { return value <= INT64_MAX; });
    } else {
        return !IS_COMPLEX<T> && !std::is_same_v<T, long double>;
    }
}

// Describes all of an IO's attributes. One that is named VARIABLE/KEY is that variable's own as well.
inline void send_attributes(slabwire_writer *writer, adios2::IO io, bool is_column_major) {
    for (const auto &entry : io.AvailableAttributes()) {
        const std::string &name = entry.first;
        const std::string &carried = name == FILL_VALUE ? CARRIED_FILL_VALUE : name;
        const std::string type_name = io.AttributeType(name);
        with_type(type_name, [&](auto *type) {
            const auto attribute = io.InquireAttribute<std::remove_pointer_t<decltype(type)>>(name);
            auto values = attribute.Data();
            if (describe(writer, ATTRIBUTES, carried, values, attribute.IsValue()) != SLABWIRE_OK) {
                refuse("the attribute " + quoted(name) + " cannot be carried: " + slabwire_message());
            }
            check(slabwire_describe_text(writer, ATTRIBUTE_TYPES.c_str(), carried.c_str(), (type_name + (attribute.IsValue() ? "" : LIST)).c_str()));
            const size_t slash = name.rfind('/');
            if (slash != std::string::npos && !io.VariableType(name.substr(0, slash)).empty() && is_plain(values)) {
                if (is_column_major && KEYS_BY_AXIS.count(name.substr(slash + 1))) std::reverse(values.begin(), values.end());
                // Slabwire may refuse a key that has a meaning of its own. The attribute has been carried all the same.
                describe(writer, name.substr(0, slash), name.substr(slash + 1), values, attribute.IsValue());
            }
        });
    }
}

// Undoes `describe`.
template <class T>
std::vector<T> values_of(const slabwire_attribute &attribute) {
    std::vector<T> values;
    if constexpr (IS_TEXT<T>) {
        if (attribute.texts) values.assign(attribute.texts, attribute.texts + attribute.count);
    } else if constexpr (std::is_same_v<T, long double>) {
        values.resize(attribute.integers ? attribute.count * sizeof(int64_t) / sizeof(T) : 0);
        std::copy_n(reinterpret_cast<const char *>(attribute.integers), values.size() * sizeof(T), reinterpret_cast<char *>(values.data()));
    } else if constexpr (IS_COMPLEX<T>) {
        for (size_t i = 1; attribute.numbers && i < attribute.count; i += 2) values.emplace_back(attribute.numbers[i - 1], attribute.numbers[i]);
    } else if constexpr (std::is_integral_v<T>) {
        if (attribute.integers) values.assign(attribute.integers, attribute.integers + attribute.count);
    } else {
        if (attribute.numbers) values.assign(attribute.numbers, attribute.numbers + attribute.count);
    }
    return values;
}

// Defines an attribute in an IO, or changes it. Without a type, it gets the one that Slabwire has it in.
inline void define_attribute(adios2::IO io, const std::string &name, const slabwire_attribute &attribute, std::string type_name) {
    if (type_name.empty()) {
        type_name = attribute.texts ? "string" : attribute.integers ? "int64_t" : "double";
        type_name += attribute.count == 1 ? "" : LIST;
    }
    const size_t list = type_name.find(LIST);
    type_name = type_name.substr(0, list);
    if (io.AttributeType(name) != type_name) io.RemoveAttribute(name);
    with_type(type_name, [&](auto *type) {
        const auto values = values_of<std::remove_pointer_t<decltype(type)>>(attribute);
        if (list == std::string::npos && values.size() == 1) {
            io.DefineAttribute(name, values[0], "", "/", true);
        } else {
            io.DefineAttribute(name, values.data(), values.size(), "", "/", true);
        }
    });
}

}  // namespace slabwire
