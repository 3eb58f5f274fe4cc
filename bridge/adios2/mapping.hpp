// How ADIOS2's types and kinds of variables are carried. docs/formats.md has the table.
#pragma once

#include <slabwire.h>

#include <algorithm>
#include <complex>
#include <functional>
#include <numeric>
#include <set>
#include <type_traits>
#include <utility>

#include "internals.hpp"

namespace slabwire {

using adios2::Dims;

// These two variables have no elements. The first has all of ADIOS2's attributes, and the second their types.
inline const std::string ATTRIBUTES = "adios2/attributes";
inline const std::string ATTRIBUTE_TYPES = "adios2/attribute_types";

// These attributes are set where a variable's type or kind is not plain from its elements.
inline const char *const TYPE_KEY = "adios2_type";
inline const char *const KIND_KEY = "adios2_kind";
inline const std::string LOCAL_ARRAY = "local array";
inline const std::string LOCAL_VALUE = "local value";

// The variable that has a row with the extents of each block of a local array.
inline std::string counts_of(const std::string &local_array) { return "adios2/counts/" + local_array; }

inline std::string quoted(const std::string &name) { return '"' + name + '"'; }

[[noreturn]] inline void refuse(const std::string &why) { throw std::invalid_argument("slabwire: " + why); }

inline void check(int status) {
    if (status != SLABWIRE_OK) throw std::runtime_error(std::string("slabwire: ") + slabwire_message());
}

inline size_t elements_of(const Dims &count) { return std::accumulate(count.begin(), count.end(), size_t{1}, std::multiplies()); }

inline std::string to_text(const Dims &extents) {
    std::string text;
    for (const size_t extent : extents) text += (text.empty() ? "" : ", ") + std::to_string(extent);
    return "(" + text + ")";
}

inline void check_inside(const std::string &name, const Dims &count, const Dims &corner, const Dims &shape) {
    bool is_inside = count.size() == shape.size() && corner.size() == shape.size();
    for (size_t axis = 0; is_inside && axis < shape.size(); axis++) {
        is_inside = count[axis] <= shape[axis] && corner[axis] <= shape[axis] - count[axis];
    }
    if (!is_inside) {
        refuse("a selection of " + quoted(name) + " has the start " + to_text(corner) + " and the count " + to_text(count) +
               ", but must lie within " + to_text(shape));
    }
}

// Calls `visit` for each row of a box within an array, with the place of its first element in the box and in the array.
template <class Visit>
void for_each_row(const std::string &name, const Dims &count, const Dims &corner, const Dims &shape, Visit visit) {
    check_inside(name, count, corner, shape);
    for (size_t in_box = 0; in_box < elements_of(count); in_box += count.back()) {
        size_t in_array = 0;
        size_t stride = 1;
        for (size_t axis = count.size(), rest = in_box; axis-- > 0; rest /= count[axis]) {
            in_array += (corner[axis] + rest % count[axis]) * stride;
            stride *= shape[axis];
        }
        visit(in_box, in_array);
    }
}

template <class T>
constexpr bool IS_TEXT = std::is_same_v<T, std::string>;

template <class T>
constexpr bool IS_COMPLEX = std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;

// Whether Slabwire has no element type that stands for just this one.
template <class T>
constexpr bool IS_FOREIGN = IS_TEXT<T> || std::is_same_v<T, char> || std::is_same_v<T, long double>;

// Calls `visit` with a null pointer to each of ADIOS2's types.
template <class Visit>
void for_each_type(Visit visit) {
#define VISIT(T) visit(static_cast<T *>(nullptr));
    ADIOS2_FOREACH_STDTYPE_1ARG(VISIT)
#undef VISIT
}

// As `for_each_type`, for the one type that ADIOS2 gives this name.
template <class Visit>
void with_type(const std::string &name, Visit visit) {
    for_each_type([&](auto *type) {
        if (adios2::GetType<std::remove_pointer_t<decltype(type)>>() == name) visit(type);
    });
}

template <class T>
int element_type() {
    if constexpr (IS_TEXT<T>) {
        return SLABWIRE_UINT8;
    } else if constexpr (std::is_integral_v<T>) {
        return std::is_signed_v<T> || std::is_same_v<T, char> ? SLABWIRE_SIGNED(sizeof(T)) : SLABWIRE_UNSIGNED(sizeof(T));
    } else if constexpr (IS_COMPLEX<T>) {
        return sizeof(T) == 8 ? SLABWIRE_FLOAT_COMPLEX : SLABWIRE_DOUBLE_COMPLEX;
    } else if constexpr (std::is_same_v<T, long double>) {
        static const int type = [] {
            slabwire_field bytes{};
            bytes.name = "bytes";
            bytes.type = SLABWIRE_UINT8;
            bytes.count = sizeof(T);
            const slabwire_record record{sizeof(T), 1, &bytes};
            int number = 0;
            check(slabwire_record_type(&number, &record));
            return number;
        }();
        return type;
    } else {
        return sizeof(T) == 4 ? SLABWIRE_FLOAT : SLABWIRE_DOUBLE;
    }
}

}  // namespace slabwire
