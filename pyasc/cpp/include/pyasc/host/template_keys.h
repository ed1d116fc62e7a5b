// The host's view of template tiling keys. template_keys.py packs and unpacks them.
#pragma once
#include <initializer_list>
#include "pyasc/host/tiling_data.h"

namespace pyasc {
struct KeyNumber {
    int64_t value;
    template <class T> KeyNumber(T value) : value(int64_t(value)) {}
};
struct KeyPart {
    const char *kind, *name;
    std::vector<KeyNumber> numbers;
};
inline void put(Wire wire, KeyNumber number) { put(wire, number.value); }
template <class T> void put(Wire wire, const std::vector<T>& values) { put(wire, items(values.data(), values.size())); }
inline void put(Wire, const KeyPart& part) { putList("tuple", nullptr, part.kind, part.name, part.numbers); }

static const char* keyFile = "";  // whose declaration this translation unit has
inline uint64_t templateKey(const char* file, const std::vector<KeyNumber>& values) { return ask("template_key", file, values).get<uint64_t>(); }
}  // namespace pyasc

#define ASCENDC_TPL_ARGS_DECL(Op, ...) \
    PYASC_ANNOUNCE(PYASC_UNIQUE, "template_parameters", ::pyasc::keyFile = __FILE__, std::vector<::pyasc::KeyPart>{__VA_ARGS__})
#define ASCENDC_TPL_SEL(...) \
    PYASC_ANNOUNCE(PYASC_UNIQUE, "template_choices", ::pyasc::keyFile, std::vector<std::vector<::pyasc::KeyPart>>{__VA_ARGS__})
#define ASCENDC_TPL_ARGS_SEL(...) std::vector<::pyasc::KeyPart>{__VA_ARGS__}
#define GET_TPL_TILING_KEY(...) ::pyasc::templateKey(::pyasc::keyFile, {__VA_ARGS__})
#define ASCENDC_TPL_SEL_PARAM(context, ...) (context)->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))

#define PYASC_KEY_PART(kind, name, ...) ::pyasc::KeyPart{kind, name, {__VA_ARGS__}}
#define ASCENDC_TPL_UINT_DECL(name, ...) PYASC_KEY_PART("uint", #name, __VA_ARGS__)
#define ASCENDC_TPL_UINT_SEL(name, ...) PYASC_KEY_PART("uint", #name, 0, __VA_ARGS__)
#define ASCENDC_TPL_BOOL_DECL(name, ...) PYASC_KEY_PART("bool", #name, __VA_ARGS__)
#define ASCENDC_TPL_DATATYPE_DECL(name, ...) PYASC_KEY_PART("type", #name, __VA_ARGS__)
#define ASCENDC_TPL_DTYPE_DECL(name, ...) PYASC_KEY_PART("number", #name, __VA_ARGS__)
#define ASCENDC_TPL_FORMAT_DECL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_BOOL_SEL ASCENDC_TPL_BOOL_DECL
#define ASCENDC_TPL_DATATYPE_SEL ASCENDC_TPL_DATATYPE_DECL
#define ASCENDC_TPL_DTYPE_SEL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_FORMAT_SEL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_KERNEL_TYPE_SEL(...) PYASC_KEY_PART("kernel_type", #__VA_ARGS__)
#define ASCENDC_TPL_TILING_STRUCT_SEL(...) PYASC_KEY_PART("struct", #__VA_ARGS__)
#define ASCENDC_TPL_INPUT(index) -1
#define ASCENDC_TPL_OUTPUT(index) -1
#define ASCENDC_TPL_UI_RANGE 0
#define ASCENDC_TPL_UI_LIST 1
#define ASCENDC_TPL_UI_MIX 2
#define ASCENDC_TPL_1_BW 1
#define ASCENDC_TPL_2_BW 2
#define ASCENDC_TPL_4_BW 4
#define ASCENDC_TPL_8_BW 8
