// Uses the libraries that its arguments name, or with none the one that it was linked with.

#include <dlfcn.h>
#include <pthread.h>
#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

#include "support.h"

extern "C" {

long library_work(long rounds);
void library_throw();
void library_catch(void (*callback)());

#define FIND(library, name) reinterpret_cast<decltype(&name)>(dlsym(library, #name))

TRACED void host_leaf() { WORK(); }

TRACED void host_throw() { throw 7; }

TRACED void use(void *library) {
    CHECK(FIND(library, library_work)(2) == 2);
    try {
        FIND(library, library_throw)();
    } catch (int) {
        flightline_mark("host caught");
    }
    FIND(library, library_catch)(host_throw);
    host_leaf();
}

UNTRACED void *load(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library) fprintf(stderr, "%s\n", dlerror());
    CHECK(library);
    return library;
}

UNTRACED void unload(void *library, const char *path) {
    CHECK(dlclose(library) == 0 && !dlopen(path, RTLD_NOW | RTLD_NOLOAD));
}

static char **paths;

UNTRACED void linked() { use(RTLD_DEFAULT); }

// Each library is likely to get the addresses of the one before.
UNTRACED void in_turn() {
    for (char **path = paths; *path; path++) {
        void *library = load(*path);
        use(library);
        unload(library, *path);
    }
}

static bool is_done;

UNTRACED void *spin(void *) {
    while (!__atomic_load_n(&is_done, __ATOMIC_RELAXED)) host_leaf();
    return nullptr;
}

UNTRACED void *reload(void *path) {
    for (int round = 0; round < 20; round++) {
        void *library = load(static_cast<char *>(path));
        CHECK(FIND(library, library_work)(300000) == 300000);
        CHECK(dlclose(library) == 0);
    }
    return nullptr;
}

// A thread for each library loads it again and again, while the budget patches its code.
UNTRACED void at_once() {
    pthread_t spinner, threads[8];
    CHECK(pthread_create(&spinner, nullptr, spin, nullptr) == 0);
    for (int index = 0; paths[index]; index++) CHECK(pthread_create(&threads[index], nullptr, reload, paths[index]) == 0);
    for (int index = 0; paths[index]; index++) pthread_join(threads[index], nullptr);
    __atomic_store_n(&is_done, true, __ATOMIC_RELAXED);
    pthread_join(spinner, nullptr);
}

#ifndef WITHOUT_RUNTIME
UNTRACED void print_sled(int32_t id, XRayEntryType type) {
    Dl_info symbol;
    CHECK(dladdr(reinterpret_cast<void *>(__xray_function_address(id)), &symbol));
    printf("sled %d of %d: %d %s\n", __xray_unpack_function_id(id), __xray_unpack_object_id(id), type,
           __xray_unpack_object_id(id) == 0 ? "" : symbol.dli_sname);
}

UNTRACED void before_recording() {
    void *library = load(paths[0]);
    CHECK(__xray_log_select_mode("xray-basic") == XRAY_REGISTRATION_OK);
    CHECK(__xray_log_init_mode("xray-basic", "") == XRAY_LOG_INITIALIZED && __xray_patch() == SUCCESS);
    CHECK(dlclose(library) == 0);
    use(load(paths[0]));
}

// The calls of xray_interface.h that take an object.
UNTRACED void objects() {
    __xray_set_handler(print_sled);
    void *library = load(paths[0]);
    auto work = FIND(library, library_work);
    const int32_t leaf = 3;
    printf("%zu objects, %zu functions\n", __xray_num_objects(), __xray_max_function_id_in_object(1));
    printf("object %d\n", __xray_patch_object(1));
    work(1), host_leaf();
    printf("function off %d\n", __xray_unpatch_function_in_object(leaf, 1));
    work(1);
    printf("object off %d\n", __xray_unpatch_object(1));
    work(1);
    printf("packed %d\n", __xray_patch_function(__xray_pack_id(leaf, 1)));
    work(1);
    printf("all %d\n", __xray_patch());
    work(1), host_leaf();
    printf("all off %d\n", __xray_unpatch());
    unload(library, paths[0]);
    printf("gone %d %d, all %d\n", __xray_patch_object(1), __xray_patch_function_in_object(1, 1), __xray_patch());
    host_leaf();
}
#endif

}

UNTRACED int main(int argc, char **argv) {
    paths = argv + 2;
    SCENARIO(linked);
    SCENARIO(in_turn);
    SCENARIO(at_once);
#ifndef WITHOUT_RUNTIME
    SCENARIO(before_recording);
    SCENARIO(objects);
#endif
    return 2;
}
