// The files that embedded.S puts in tdc. Each runs up to the symbol that ends in `_end`.
#ifndef TD_AOT_EMBEDDED_H
#define TD_AOT_EMBEDDED_H

extern const char embedded_header[], embedded_header_end[];     // td/runtime.h
extern const char embedded_runtime[], embedded_runtime_end[];   // All of runtime/, as one object.
extern const char embedded_launcher[], embedded_launcher_end[]; // Likewise an executable's `main`.

#endif
