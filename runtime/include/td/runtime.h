/* The tdc runtime: values, devices, generators, DLPack, files, errors, and calls to compiled
 * functions.
 *
 * Errors. A call that can fail returns a td_status. After a failure td_last_error() says why, a
 * handle's `out` is NULL, nothing has leaked, and all handles are still usable. A NULL where a
 * pointer is needed is such a failure. A call that returns no status gives 0 or NULL for a NULL
 * handle, a handle of another kind, or a position out of range. The library never exits or aborts.
 *
 * Ownership. A handle that comes back through `out` is the caller's, to release or free, unless its
 * entry says that it is borrowed. A pointer that is returned is borrowed from the handle that was
 * asked, and lasts as long as that does. Strings and arrays that are passed in are only read during
 * the call. Strings are UTF-8 and end in NUL.
 *
 * Threads. Any handle may be used from many threads at once, and freed on any of them. As with any
 * memory, a tensor's elements must not be written while another thread uses them. A forked child
 * can use every handle that it inherits, on the CPU.
 *
 * Enumerations will gain members, so give a switch on one a default. */
#ifndef TD_RUNTIME_H
#define TD_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TD_VERSION_MAJOR 0
#define TD_VERSION_MINOR 1
#define TD_VERSION_PATCH 0
#define TD_VERSION "0.1.0"

#if defined(__GNUC__)
#define TD_API __attribute__((visibility("default")))
#else
#define TD_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef enum td_status {
    TD_OK = 0,
    TD_ERROR_ARGUMENT = 1,  /* A wrong type, shape or count, a NULL, or overlapping `inout`. */
    TD_ERROR_COMPILE = 2,   /* The program is wrong, or wrong for these arguments' types. */
    TD_ERROR_RUN = 3,       /* A check failed while it ran: an index, an `assert`, a `load`. */
    TD_ERROR_MEMORY = 4,    /* There is not enough memory. */
    TD_ERROR_DEVICE = 5,    /* A device is unknown, unavailable, or not the one that is needed. */
    TD_ERROR_FILE = 6,      /* A file cannot be read or written, or is malformed. */
    TD_ERROR_NOT_FOUND = 7, /* A module has no function of that name. */
    TD_INTERRUPTED = 8      /* See td_interrupt. */
} td_status;

/* The message of this thread's last failure, or "" if there has been none. An error in a program
 * reads as it does on the command line: `FILE:LINE:COLUMN: error: `, the marked source line and any
 * hint. The text lasts until this thread's next failure. */
TD_API const char *td_last_error(void);

/* One error or note of the last failure, for an editor. Only the library makes these. */
typedef struct td_diagnostic {
    const char *file;    /* "" if it has no place; the numbers are then 0. */
    int line, column;    /* From 1. Columns count characters. */
    int length;          /* How many characters of that line are marked. */
    bool is_note;        /* A second place that explains the error before it. */
    const char *message; /* One line, without the place. */
    const char *hint;    /* "" if there is none. */
} td_diagnostic;

/* The diagnostic at `position`, from 0, or NULL after the last. Every failure has at least one. It
 * lasts until this thread's next failure. */
TD_API const td_diagnostic *td_last_diagnostic(int position);

/* The TD_VERSION of the library that is running. */
TD_API const char *td_version(void);

/* ---- Threads and interrupts ------------------------------------------------------------------ */

/* Sets how many threads, the caller's among them, each later call may use. With 1 no thread is
 * started. 0 restores the default: TD_THREADS, or else the processors that this process may use,
 * shared among the ranks that an MPI launcher has put on this machine. While the worker threads
 * serve one call, other calls run on their callers' threads. */
TD_API void td_set_threads(int count);
TD_API int td_threads(void);

/* A switch that stops calls. While it is requested, every call on a thread that has attached it
 * soon returns TD_INTERRUPTED; `inout` arguments and destinations may then be partly written. A
 * compilation is not cut short: the call stops when that is done. */
typedef struct td_interrupt td_interrupt;

/* `poll` may be NULL. Otherwise a long call runs `poll(context)` on the calling thread about every
 * 20 ms, and stops if it returns true, without requesting the interrupt. `poll` may use this API.
 */
TD_API td_status td_interrupt_new(bool (*poll)(void *context), void *context, td_interrupt **out);

/* No thread may still have it attached, except the one that frees it. Accepts NULL. */
TD_API void td_interrupt_free(td_interrupt *interrupt);

/* Makes this thread's later calls watch `interrupt`, or none if it is NULL. Returns the one that
 * they watched before. Many threads may attach the same one. */
TD_API td_interrupt *td_interrupt_attach(td_interrupt *interrupt);

/* Both are safe on any thread and in a signal handler. A request holds until it is cleared. */
TD_API void td_interrupt_request(td_interrupt *interrupt);
TD_API void td_interrupt_clear(td_interrupt *interrupt);

/* ---- Element types and devices --------------------------------------------------------------- */

/* A bool is one byte that holds 0 or 1. */
typedef enum td_dtype {
    TD_ANY_DTYPE = -1, /* Only in a td_type that leaves it open. */
    TD_BOOL = 0,
    TD_U8 = 1,
    TD_I8 = 2,
    TD_I16 = 3,
    TD_I32 = 4,
    TD_I64 = 5,
    TD_U32 = 6,
    TD_U64 = 7,
    TD_F16 = 8,
    TD_BF16 = 9,
    TD_F32 = 10,
    TD_F64 = 11
} td_dtype;

/* The name is the language's, such as "f32". */
TD_API const char *td_dtype_name(td_dtype dtype);
TD_API size_t td_dtype_size(td_dtype dtype);
TD_API td_status td_dtype_from_name(const char *name, td_dtype *out);

typedef enum td_device_type { TD_DEVICE_CPU = 0, TD_DEVICE_CUDA = 1 } td_device_type;
enum { TD_CURRENT_GPU = -1, TD_MAX_GPU_INDEX = 127 };

/* A zeroed device is the CPU. */
typedef struct td_device {
    td_device_type type;
    int index; /* 0 for the CPU; TD_CURRENT_GPU for plain `cuda`. */
} td_device;

TD_API td_device td_cpu(void);

/* Reads a name in PyTorch's or TensorFlow's spelling, such as "cuda:1" or "/device:GPU:1", in any
 * letter case. It does not ask whether the device exists. */
TD_API td_status td_device_from_name(const char *name, td_device *out);

/* Writes the canonical name ("cpu", "cuda" or "cuda:1") to `name`, and returns `name`. */
enum { TD_DEVICE_NAME_SIZE = 32 };
TD_API const char *td_device_name(td_device device, char name[TD_DEVICE_NAME_SIZE]);

/* How many devices of a type can compute. Asking about GPUs starts CUDA, if there is a driver. */
TD_API int td_device_count(td_device_type type);

/* TD_OK if the device can compute. Otherwise td_last_error() says what is missing. */
TD_API td_status td_device_check(td_device device);

/* ---- Streams --------------------------------------------------------------------------------- */

/* Work for a GPU is queued, in its primary context, on the calling thread's stream for that GPU. A
 * function of this API waits for that stream only where it must give the CPU a value or a status.
 * So the host's own GPU memory must stay valid, and its other streams must leave it alone, until
 * the stream has caught up. Plain `cuda` is `cuda:0` here, or under an MPI launcher the local
 * rank's GPU.
 *
 * `stream` is a CUstream or a cudaStream_t. NULL is the legacy default stream, which each thread
 * starts with. The new stream first waits for the work on the old one, which must still exist. */
TD_API td_status td_set_stream(td_device device, void *stream);
TD_API void *td_stream(td_device device);

/* Waits for this thread's stream. On the CPU there is nothing to wait for. */
TD_API td_status td_synchronize(td_device device);

/* Freed GPU memory is kept for later calls. This gives it back to the driver. */
TD_API void td_empty_cache(void);

/* ---- Ranks ----------------------------------------------------------------------------------- */

/* Makes the ranks of an MPI communicator the world of the `dist` module, in place of all that the
 * launcher started. Pass MPI_Comm_c2f(communicator). All its ranks call this together, once, before
 * any other use of `dist`. The host keeps the communicator, and finalises MPI itself. */
TD_API td_status td_set_communicator(int fortran_handle);

/* Gives what dist.rank(), dist.world_size() and dist.local_rank() do. Any pointer may be NULL.
 * Under a launcher this starts MPI if the host has not; MPI is then finalised when the process
 * exits with status 0. Failures of MPI, or of its plug-in, are TD_ERROR_DEVICE. */
TD_API td_status td_world(int *rank, int *world_size, int *local_rank);

/* ---- Values ---------------------------------------------------------------------------------- */

/* Whatever a function takes or returns: a tensor, another leaf, or a tree of them. Its kind, shape
 * and items never change. It is counted by references, and may outlive the module that made it. A
 * value that one tdc library made can be passed to any other in the process. */
typedef struct td_value td_value;

typedef enum td_kind {
    TD_KIND_ANY = -1,   /* Only in a td_type: a parameter that has none. */
    TD_KIND_TENSOR = 0, /* A scalar is a tensor of rank 0. */
    TD_KIND_STRING = 1,
    TD_KIND_DEVICE = 2,
    TD_KIND_DTYPE = 3,
    TD_KIND_NONE = 4,
    TD_KIND_TUPLE = 5,
    TD_KIND_STRUCT = 6,
    TD_KIND_LIST = 7,
    TD_KIND_GENERATOR = 8
} td_kind;

/* Adds a reference, and returns `value`. This also makes a borrowed value the caller's own. */
TD_API td_value *td_value_retain(const td_value *value);

/* Drops a reference. Accepts NULL. */
TD_API void td_value_release(td_value *value);

/* TD_KIND_NONE for NULL. */
TD_API td_kind td_value_kind(const td_value *value);

/* A string that holds the value as `print` shows it. */
TD_API td_status td_value_format(const td_value *value, td_value **out);

/* The same tree with every tensor on `device`. A tensor that is there already is shared. */
TD_API td_status td_value_to(const td_value *value, td_device device, td_value **out);

/* The same for the CPU's page-locked memory, or for its ordinary memory if there is no GPU. */
TD_API td_status td_value_pin(const td_value *value, td_value **out);

/* ---- Tensors --------------------------------------------------------------------------------- */

enum { TD_MAX_RANK = 16 };

/* Flags of a tensor. One that is read-only is refused as an `inout` argument or a destination. */
enum { TD_READ_ONLY = 1 };

/* A tensor over the host's memory, which is not copied and must outlive every reference to the
 * tensor. `data` is the address of element (0, ..., 0), aligned for its type, and may be NULL if
 * there are no elements. `strides` counts elements, and may hold zeros and negative numbers; NULL
 * stands for dense row-major order. */
TD_API td_status td_tensor_wrap(const void *data, td_dtype dtype, int rank, const int64_t *shape,
                                const int64_t *strides, td_device device, unsigned flags,
                                td_value **out);

/* As td_tensor_wrap, and `release(context)` runs once the memory is no longer needed, on the thread
 * that drops the last reference. After a failure it does not run. */
TD_API td_status td_tensor_adopt(const void *data, td_dtype dtype, int rank, const int64_t *shape,
                                 const int64_t *strides, td_device device, unsigned flags,
                                 void (*release)(void *context), void *context, td_value **out);

/* A dense tensor of zeros in memory of its own. */
TD_API td_status td_tensor_new(td_dtype dtype, int rank, const int64_t *shape, td_device device,
                               td_value **out);

/* Copies the elements of `from` to `to`, which has the same type and shape. They may overlap, or
 * lie on different devices. */
TD_API td_status td_tensor_copy(td_value *to, const td_value *from);

/* Call this before work on another stream uses the tensor, as after an export through DLPack. That
 * stream then waits for this thread's, and the tensor's memory is not reused under it. */
TD_API td_status td_tensor_use_on_stream(const td_value *tensor, void *stream);

TD_API void *td_tensor_data(const td_value *tensor);
TD_API int td_tensor_rank(const td_value *tensor);
TD_API const int64_t *td_tensor_shape(const td_value *tensor);
TD_API const int64_t *td_tensor_strides(const td_value *tensor); /* Set for dense tensors too. */
TD_API unsigned td_tensor_flags(const td_value *tensor);
TD_API bool td_tensor_is_dense(const td_value *tensor);

/* A tensor's element type and device, or the one that a TD_KIND_DTYPE or TD_KIND_DEVICE holds.
 * Other values give TD_ANY_DTYPE and the CPU. */
TD_API td_dtype td_value_dtype(const td_value *value);
TD_API td_device td_value_device(const td_value *value);

/* ---- Other leaves ---------------------------------------------------------------------------- */

/* Numbers are read-only scalars on the CPU. As an argument a number acts like a literal. It takes
 * the parameter's declared element type, and is refused if it does not fit; where none is declared,
 * it takes that of whatever it meets. For a scalar of one fixed type, or one that is `inout`, use a
 * tensor of rank 0. */
TD_API td_status td_int_new(int64_t number, td_value **out);
TD_API td_status td_float_new(double number, td_value **out);
TD_API td_status td_bool_new(bool truth, td_value **out);

/* Read a tensor of one element. td_value_int refuses floats, and a `u64` beyond its range. A bool
 * reads as 0 or 1. */
TD_API td_status td_value_int(const td_value *value, int64_t *out);
TD_API td_status td_value_float(const td_value *value, double *out);

TD_API td_status td_string_new(const char *text, td_value **out);
TD_API const char *td_string_text(const td_value *string);

TD_API td_status td_none_new(td_value **out);
TD_API td_status td_dtype_new(td_dtype dtype, td_value **out);
TD_API td_status td_device_new(td_device device, td_value **out);

/* ---- Trees ----------------------------------------------------------------------------------- */

/* A tree shares its items' memory and keeps them alive; the caller still releases its own. */
TD_API td_status td_tuple_new(td_value *const *items, int count, td_value **out);
TD_API td_status td_list_new(td_value *const *items, int count, td_value **out);

/* `name` may be NULL. `fields` names each item, and holds no name twice. */
TD_API td_status td_struct_new(const char *name, const char *const *fields, td_value *const *items,
                               int count, td_value **out);

TD_API int td_tree_count(const td_value *tree);
TD_API td_value *td_tree_item(const td_value *tree, int position); /* Borrowed. */

TD_API const char *td_struct_name(const td_value *tree); /* NULL if it has none. */
TD_API const char *td_struct_field(const td_value *tree, int position);
TD_API td_value *td_struct_find(const td_value *tree, const char *field); /* Borrowed, or NULL. */

/* ---- Generators ------------------------------------------------------------------------------ */

/* A generator is a value that a function takes or returns as a `Generator`. Its references, and the
 * trees that hold it, share one state, which every draw advances. Threads that share one never get
 * the same numbers. td_value_device gives its device. A negative seed, converted to uint64_t, means
 * what it does in td. A call below that fails leaves every generator as it was. */
typedef enum td_algorithm {
    TD_ALGORITHM_TORCH = 0, /* PyTorch's numbers for the generator's device. */
    TD_ALGORITHM_PHILOX = 1 /* Faster. It serves every device, with the same numbers on all. */
} td_algorithm;

TD_API td_status td_generator_new(uint64_t seed, td_device device, td_algorithm algorithm,
                                  td_value **out);
TD_API td_algorithm td_generator_algorithm(const td_value *generator);

/* The generator of draws that name none. There is one for each device in the process. Neither it
 * nor the calls that seed it or set its state start CUDA, or need the GPU to exist. */
TD_API td_status td_default_generator(td_device device, td_value **out);

/* Restart `generator`, or if that is NULL the default generators of all devices. td_seed takes its
 * seed from the operating system, and stores it in `*out` unless `out` is NULL. */
TD_API td_status td_manual_seed(td_value *generator, uint64_t seed);
TD_API td_status td_seed(td_value *generator, uint64_t *out);

/* The same for the default generators of all GPUs. */
TD_API td_status td_manual_seed_all(uint64_t seed);
TD_API td_status td_seed_all(uint64_t *out);

/* In these three, a NULL `generator` is the CPU's default one. A state is a `u8` vector on the CPU;
 * that of a TD_ALGORITHM_TORCH generator is PyTorch's own. A malformed one is TD_ERROR_ARGUMENT. */
TD_API td_status td_initial_seed(const td_value *generator, uint64_t *out);
TD_API td_status td_get_rng_state(const td_value *generator, td_value **out);
TD_API td_status td_set_rng_state(td_value *generator, const td_value *state);

/* The states of the GPUs' default generators: a `u8` matrix, whose row i is that of GPU i. */
TD_API td_status td_get_rng_state_all(td_value **out);
TD_API td_status td_set_rng_state_all(const td_value *states);

/* ---- DLPack ---------------------------------------------------------------------------------- */

/* These are declared by dlpack.h, which may be included before or after this header. */
struct DLManagedTensorVersioned;
struct DLManagedTensor;

/* A tensor over the same memory, with its strides, device and read-only flag. Any version 1.x is
 * accepted. On TD_OK the tensor has taken `managed` over, and will run its deleter. After a failure
 * `managed` is still the caller's. */
TD_API td_status td_tensor_from_dlpack(struct DLManagedTensorVersioned *managed, td_value **out);
TD_API td_status td_tensor_from_dlpack_unversioned(struct DLManagedTensor *managed, td_value **out);

/* Lends the tensor's memory until the consumer runs the deleter of `*out`. The unversioned form
 * cannot say that memory is read-only, so it refuses such a tensor. */
TD_API td_status td_tensor_to_dlpack(const td_value *tensor, struct DLManagedTensorVersioned **out);
TD_API td_status td_tensor_to_dlpack_unversioned(const td_value *tensor,
                                                 struct DLManagedTensor **out);

/* ---- Files ----------------------------------------------------------------------------------- */

/* A `.npy` file gives a tensor. A `.safetensors` file gives a struct with a field for each key,
 * such as "layers.0.weight", which td_call accepts for a nested parameter. */
TD_API td_status td_value_load(const char *path, td_value **out);

/* As td_value_load, but the tensors are read-only and lie in the file itself, which is mapped into
 * memory until the last of them is released. Pages are read as they are used, and processes share
 * them. The file may be replaced, as `save` does, but must not be changed or cut short meanwhile:
 * reading past its new end raises SIGBUS. The tensors need not be aligned, which td's code allows
 * but other code may not. Bools, and big-endian or column-major data, are copied. */
TD_API td_status td_value_map(const char *path, td_value **out);

/* Replaces the file atomically. A `.npy` file takes one tensor, and a `.safetensors` file a tree,
 * under dotted field names and positions. */
TD_API td_status td_value_save(const char *path, const td_value *value);

/* ---- Modules and functions ------------------------------------------------------------------- */

/* A set of functions: a library that `tdc compile` made, or a program compiled with td/jit.h. Its
 * functions and their types are borrowed from it. */
typedef struct td_module td_module;
typedef struct td_function td_function;
typedef struct td_type td_type;

/* Loads a `.so` that `tdc compile` made. `path` is a file's path, and is not searched for. Like any
 * shared library it is code, so load only what you trust. */
TD_API td_status td_module_open(const char *path, td_module **out);

/* Frees the module, and any code that was compiled for it in this process. No call to one of its
 * functions may be running. Accepts NULL. */
TD_API void td_module_free(td_module *module);

/* A program lists every function of its main file, and a library those that are exported. */
TD_API int td_module_function_count(const td_module *module);
TD_API td_function *td_module_function(const td_module *module, int position);
TD_API td_status td_module_find(const td_module *module, const char *name, td_function **out);

TD_API const char *td_function_name(const td_function *function);

/* As in the source, such as "fn edges(x: u8[H, W], gain: f32) -> f32[H, W]". */
TD_API const char *td_function_signature(const td_function *function);

/* The result's type as written, or "" if the function declares none. */
TD_API const char *td_function_result_text(const td_function *function);

TD_API bool td_function_is_exported(const td_function *function);

enum { TD_PARAMETER_INOUT = 1, TD_PARAMETER_OPTIONAL = 2 };
TD_API int td_function_parameter_count(const td_function *function);
TD_API const char *td_function_parameter_name(const td_function *function, int position);
TD_API unsigned td_function_parameter_flags(const td_function *function, int position);
TD_API const td_type *td_function_parameter_type(const td_function *function, int position);

/* A declared type. What it leaves open is TD_KIND_ANY, TD_ANY_DTYPE, or a rank or count of -1. */
TD_API const char *td_type_text(const td_type *type); /* As written, or "". */
TD_API td_kind td_type_kind(const td_type *type);
TD_API td_dtype td_type_dtype(const td_type *type);
TD_API int td_type_rank(const td_type *type);
TD_API int td_type_count(const td_type *type);

/* In a list of any length, every position has the same type. */
TD_API const td_type *td_type_item(const td_type *type, int position);
TD_API const char *td_type_field(const td_type *type, int position);

/* ---- Calls ----------------------------------------------------------------------------------- */

/* Calls `function`, and waits for its work on the CPU. Arguments go by position and stay the
 * caller's. One that is NULL, or beyond `count`, takes the parameter's default. The result is new,
 * with dense tensors that share no memory with the arguments; a function that returns nothing gives
 * `none`. `out` may be NULL, to drop the result. What the program prints goes to standard output.
 *
 * A tuple and a list stand for each other. A struct is matched by its fields' names, in any order,
 * and a dotted name reaches into a nested type; a tuple gives the fields in order. As in `load`,
 * fields that the type does not name are ignored. A declared element type must be met exactly,
 * except by a number.
 *
 * Dense tensors are read, and if `inout` written, where they lie. A strided one, or one on a GPU
 * that is not aligned to 16 bytes, is packed into scratch memory on its device for the call and, if
 * `inout`, written back. An `inout` tensor must not share
 * elements with itself or with any other argument. It is untouched if the arguments are refused,
 * and may be partly written after any other failure. An `inout` string gets a new td_string_text.
 *
 * Once a thread has made a call and released its result, repeating it on the CPU takes no lock and
 * asks the system for no memory. */
TD_API td_status td_call(td_function *function, td_value *const *arguments, int count,
                         td_value **out);

/* As td_call, but the result is written to the tensors of `destination`, a tree of the result's own
 * form, types and shapes. They must not share memory with the arguments or with one another, and
 * may be partly written after a failure. Where it can, the code builds the result right there. */
TD_API td_status td_call_into(td_function *function, td_value *const *arguments, int count,
                              td_value *destination);

#ifdef __cplusplus
}
#endif

#endif
