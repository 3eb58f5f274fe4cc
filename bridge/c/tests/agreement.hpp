// Says when a type in the headers agrees with the one that cbindgen generates. headers.rs uses this.
//
// Plain C could only demand equal prototypes. But one Rust type, `Buffer`, stands for `void *`, `const void *` and
// `int *`, so the comparison needs templates.
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace rust {
// cbindgen leaves these undefined. The Rust compiler warns of an `Option` in a signature that is not a pointer.
template <class T> using Arc = const T *;
template <class T> using Box = T *;
template <class T> using Option = T;
template <class T> using MaybeUninit = T;
struct Array;
}

// Values must have the same type.
template <class Header, class Rust> constexpr bool agree = std::is_same_v<Header, Rust>;

// C holds the number of a WaitIO group in a pointer.
template <> constexpr bool agree<struct waitio_group *, size_t> = true;

template <class T> using Target = std::remove_cv_t<std::remove_extent_t<T>>;
template <class T> constexpr bool is_untyped = std::is_void_v<Target<T>> || std::is_same_v<Target<T>, uint8_t>;

// An untyped pointer agrees with any pointer. Others must lead to types that agree, and Rust must not write to
// what the header calls const.
template <class Header, class Rust>
constexpr bool agree<Header *, Rust *> =
    is_untyped<Header> || is_untyped<Rust> ||
    (agree<Target<Header>, Target<Rust>> && (std::is_const_v<Rust> || !std::is_const_v<Header>));

// Functions must agree in their results, and parameter by parameter.
template <class HeaderResult, class... Header, class RustResult, class... Rust>
constexpr bool agree<HeaderResult(Header...), RustResult(Rust...)> = [] {
    if constexpr (sizeof...(Header) == sizeof...(Rust)) {
        return agree<HeaderResult, RustResult> && (agree<Header, Rust> && ...);
    } else {
        return false;
    }
}();
