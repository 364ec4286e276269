// Exit would destroy LLVM's static objects while another thread may be compiling. So libtd.so and
// tdc are linked to send here what C++ registers for exit, and none of that ever runs. What C
// registers still does.

// NOLINTBEGIN(bugprone-reserved-identifier): the names are the linker's.
extern void *__dso_handle;
int __real___cxa_atexit(void (*handler)(void), void *object, void *library);
int __wrap___cxa_atexit(void (*destructor)(void *), void *object, void *library);
int __wrap_atexit(void (*handler)(void));

int __wrap___cxa_atexit(void (*destructor)(void *), void *object, void *library) {
    (void)destructor;
    (void)object;
    (void)library;
    return 0;
}

int __wrap_atexit(void (*handler)(void)) { return __real___cxa_atexit(handler, 0, &__dso_handle); }
// NOLINTEND(bugprone-reserved-identifier)
