// The scanner of device names: see runtime/device.h.
//
// A name is PyTorch's `type[:index]`, or a TensorFlow path that ends in one. Letter case and space
// around the name do not matter.
#include "runtime/device.h"

#include <stddef.h>
#include <stdlib.h>

/*!re2c
    re2c:define:YYCTYPE = "unsigned char";
    re2c:define:YYCURSOR = cursor;
    re2c:define:YYMARKER = marker;
    re2c:yyfill:enable = 0;
    re2c:tags = 1;

    space = [ \t\r\n];
    end = space* "\x00";
    index = "0" | [1-9][0-9]*;
    word = [A-Za-z_]+;
    gpu = 'cuda' | 'gpu';

    local = ('/job:' ('localhost' | "*"))? ('/replica:' [0*])? ('/task:' [0*])?;
    anywhere = ('/job:' [A-Za-z0-9_*]+)? ('/replica:' (index | "*"))? ('/task:' (index | "*"))?;
    slash = "/" 'device:'?;
*/

static const char *found(Device *out, DeviceType type, long index) {
    if (index > TD_MAX_GPU_INDEX) return "a GPU's index is at most 127";
    *out = (Device){type, (int)index};
    return NULL;
}

static long number_at(const unsigned char *digits) { return strtol((const char *)digits, NULL, 10); }

const char *td_device_parse(const char *name, Device *out) {
    const unsigned char *cursor = (const unsigned char *)name, *marker, *digits;
    /*!stags:re2c format = "const unsigned char *@@ = NULL;"; */
    /*!re2c
        space* ('cpu' (":" index)? | local slash 'cpu:' (index | "*")) end {
            return found(out, TD_DEVICE_CPU, 0);
        }
        space* (gpu | local slash 'gpu:*') end { return found(out, TD_DEVICE_CUDA, TD_CURRENT_GPU); }
        space* (gpu | local slash 'gpu') ":" @digits index end {
            return found(out, TD_DEVICE_CUDA, number_at(digits));
        }
        space* anywhere slash ('cpu' | 'gpu') ":" (index | "*") end {
            return "it is not local: it belongs to another process";
        }
        space* ('cpu' | gpu) ":" [^\x00]* "\x00" {
            return "an index is a decimal number with no sign or leading zero";
        }
        space* anywhere slash ('cpu' | 'gpu' | gpu ":" index) end {
            return "a path ends in `CPU:N` or `GPU:N`";
        }
        space* (word (":" index)? | anywhere slash word ":" (index | "*")) end {
            return "its type is unsupported; the types are `cpu` and `cuda`";
        }
        * { return "expected a name such as `cpu`, `cuda` or `cuda:1`"; }
    */
}
