// Logs and checks. Only errors are kept: they become the message of an OperatorError.
#pragma once
#include <cstdio>
#include <cstring>
#include <sstream>
#include "pyasc/host/contexts.h"

namespace pyasc {
inline const char* plain(const std::string& text) { return text.c_str(); }
template <class T> const T& plain(const T& value) { return value; }

template <class... A> void logError(const std::string& format, const A&... values)
{
    char text[2048];
    snprintf(text, sizeof text, format.c_str(), plain(values)...);
    call("refused", static_cast<const char*>(text));
}

template <class T> std::string textOf(const T& value)
{
    std::ostringstream text;
    return text << value, text.str();
}

template <class... A> void logInvalid(const char* what, const char* link, const A&... values)
{
    const std::string parts[sizeof...(A) + 3] = {textOf(values)...};
    logError("invalid %s of %s: %s%s%s", what, parts[0], parts[1], link, parts[2]);
}
}  // namespace pyasc

enum { DLOG_DEBUG, DLOG_INFO, DLOG_WARN, DLOG_ERROR, OP = 63 };
inline int CheckLogLevel(int, int) { return 0; }

#define OP_LOGE(op, ...) ::pyasc::logError(__VA_ARGS__)
#define OP_LOGE_WITHOUT_REPORT(op, ...) ::pyasc::logError(__VA_ARGS__)
#define D_OP_LOGE(op, ...) ::pyasc::logError(__VA_ARGS__)
#define OP_LOGD(...) void()
#define OP_LOGI(...) void()
#define OP_LOGW(...) void()
#define D_OP_LOGD(...) void()
#define D_OP_LOGI(...) void()
#define D_OP_LOGW(...) void()
#define REPORT_INNER_ERR_MSG(...) void()

#define PYASC_EXPECTED(what, op, ...) ::pyasc::logInvalid(what, ", expected ", __VA_ARGS__)
#define PYASC_REASON(what, op, ...) ::pyasc::logInvalid(what, ". ", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_DTYPE(...) PYASC_EXPECTED("dtype", __VA_ARGS__)
#include "generated/host_logs.h"

// One statement, with or without a semicolon after it: see dialect.py. A loop around it would catch an action's `break`.
#define PYASC_WHEN(failed, ...) if (failed) { __VA_ARGS__; } else __pyasc_semicolon__
#define OP_CHECK_IF(failed, log, ...) PYASC_WHEN((failed), log; __VA_ARGS__)
#define OP_CHECK(failed, log, ...) PYASC_WHEN((failed), log; __VA_ARGS__)
#define OP_CHECK_NULL_WITH_CONTEXT(context, ...) \
    PYASC_WHEN((__VA_ARGS__) == nullptr, ::pyasc::logError("%s is null", #__VA_ARGS__); return ::ge::GRAPH_FAILED)

namespace Ops::Base {
inline std::string ToString(ge::DataType dtype) { return ge::TypeUtils::DataTypeToSerialString(dtype); }
inline std::string ToString(ge::Format format) { return ge::GetFormatName(format); }
inline std::string ToString(const gert::Shape& shape)
{
    std::string text;
    for (size_t i = 0; i < shape.GetDimNum(); ++i) text += (i ? ", " : "") + std::to_string(shape[i]);
    return "[" + text + "]";
}
inline const char* GetSafeStr(const char* text) { return text ? text : "nil"; }
inline const char* GetSafeStr(const std::string& text) { return text.c_str(); }
inline std::string GetOpInfo(const gert::ExtendedKernelContext* context) { return context ? context->GetNodeName() : "nil"; }
inline std::string GetOpInfo(const char* name) { return GetSafeStr(name); }
inline std::string GetOpInfo(const std::string& name) { return name; }
}  // namespace Ops::Base
