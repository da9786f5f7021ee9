/* Stands in for d3d12.dll and d3dcompiler_47.dll under Wine, and passes their calls to the system's libvkd3d,
   since the vkd3d inside Wine is too old for wgpu's shaders. Only entry points need passing on: on x86-64 the
   methods of vkd3d's objects already have the Windows calling convention.

   The file is built twice, as the DLL and as the Unix library that Wine loads beside it. */

#ifndef _WIN32

#include <dlfcn.h>

static void *find(const char *name) { return dlsym(dlopen("libvkd3d-utils.so.1", RTLD_NOW), name); }

void *__wine_unix_call_funcs[] = {find};

#else

#include <windows.h>

#define UNIX __attribute__((sysv_abi))

enum { MEMORY_WINE_UNIX_FUNCS = 1000, INSTANCE_CREATE_INFO = 0, DEVICE_CREATE_INFO = 1 };

extern IMAGE_DOS_HEADER __ImageBase;
NTSYSAPI LONG NtQueryVirtualMemory(HANDLE, void *, int, void *, SIZE_T, SIZE_T *);

static void *vkd3d(const char *name) {
    void *(UNIX **unix_half)(const char *);
    LONG failed = NtQueryVirtualMemory(GetCurrentProcess(), &__ImageBase, MEMORY_WINE_UNIX_FUNCS, &unix_half,
                                       sizeof unix_half, NULL);
    void *function = failed ? NULL : unix_half[0](name);
    if (!function) ExitProcess(ERROR_PROC_NOT_FOUND);
    return function;
}

/* vkd3d's threads signal Windows events, so they must be Windows threads. */
struct thread {
    void *(UNIX *main)(void *);
    void *argument;
    HANDLE handle;
};

static DWORD WINAPI enter_thread(void *started) {
    struct thread *thread = started;
    thread->main(thread->argument);
    return 0;
}

static UNIX void *create_thread(void *main, void *argument) {
    struct thread *thread = malloc(sizeof *thread);
    thread->main = main;
    thread->argument = argument;
    thread->handle = CreateThread(NULL, 0, enter_thread, thread, 0, NULL);
    return thread;
}

static UNIX HRESULT join_thread(struct thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
    free(thread);
    return S_OK;
}

static UNIX HRESULT signal_event(HANDLE event) { return SetEvent(event) ? S_OK : E_FAIL; }

/* These two mirror vkd3d.h. */
struct instance_create_info {
    int type;
    void *next, *signal_event, *create_thread, *join_thread;
    size_t wchar_size;
    void *get_instance_proc_addr, *extensions;
    int extension_count;
};

struct device_create_info {
    int type;
    void *next;
    int minimum_feature_level;
    void *instance;
    struct instance_create_info *instance_create_info;
    void *physical_device, *extensions;
    int extension_count;
    void *parent;
    LUID adapter;
};

__declspec(dllexport) HRESULT D3D12CreateDevice(void *adapter, int level, void *interface_id, void **device) {
    struct instance_create_info instance = {
        .type = INSTANCE_CREATE_INFO,
        .signal_event = signal_event,
        .create_thread = create_thread,
        .join_thread = join_thread,
        .wchar_size = sizeof(WCHAR),
    };
    struct device_create_info info = {
        .type = DEVICE_CREATE_INFO,
        .minimum_feature_level = level,
        .instance_create_info = &instance,
    };
    HRESULT(UNIX *create)(void *, void *, void **) = vkd3d("vkd3d_create_device");
    return create(&info, interface_id, device);
}

/* The rest take at most eleven words, and ignore those that they do not need. */
typedef void *word;
#define PASS_ON(name)                                                                                          \
    __declspec(dllexport) HRESULT name(word a, word b, word c, word d, word e, word f, word g, word h, word i, \
                                       word j, word k) {                                                       \
        return ((__typeof__(&name))vkd3d(#name))(a, b, c, d, e, f, g, h, i, j, k);                             \
    }

PASS_ON(D3D12SerializeRootSignature)
PASS_ON(D3D12GetDebugInterface)
PASS_ON(D3DCompile)

#endif
