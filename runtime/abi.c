// The table through which generated code reaches the runtime.
#include "runtime/abi.h"

#define AS_ADDRESS(name) (RuntimeCall *)(name),
RuntimeCall *const td_runtime_calls[] = {RUNTIME_CALLS(AS_ADDRESS)};
