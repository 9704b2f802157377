// What `throw` does where the compiler has no exceptions: it ends the task, and names the type.
#include <cxxabi.h>
#include <wasmpi.h>

#include <exception>
#include <stdexcept>
#include <typeinfo>

namespace {

// The Itanium ABI's description of a class with one base, which then starts where the class does.
struct SingleInheritance {
    const void *kind;
    const char *name;
    const std::type_info *base;
};

bool is_std_exception(const std::type_info *type) {
    auto described = [](const std::type_info *of) {
        return reinterpret_cast<const SingleInheritance *>(of);
    };
    const void *has_one_base = described(&typeid(std::runtime_error))->kind;
    while (described(type)->kind == has_one_base) type = described(type)->base;
    return *type == typeid(std::exception);
}

}  // namespace

extern "C" {

void *__cxa_allocate_exception(size_t bytes) noexcept { return wasmpi_allocate_(bytes); }

void __cxa_free_exception(void *thrown) noexcept { free(thrown); }

// The ABI's header declares the destructor as returning nothing in some versions and its object in
// others. A pointer is passed alike either way, so this is defined under another name.
[[noreturn]] void end_by_throw(void *thrown, std::type_info *type, void *) __asm__("__cxa_throw");

void end_by_throw(void *thrown, std::type_info *type, void *) {
    const char *name = abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr);
    const char *what = is_std_exception(type) ? static_cast<std::exception *>(thrown)->what() : "";
    char message[2048];
    snprintf(message, sizeof message,
             "%.500s was thrown%s%.1200s (this compiler cannot catch exceptions, and wasi-sdk 33 can)",
             name ? name : type->name(), *what ? ": " : "", what);
    wasmpi_error(message);
}

void __cxa_rethrow() { wasmpi_error("an exception was thrown again, and there is none"); }
}
