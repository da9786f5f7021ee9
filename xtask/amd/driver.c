/* A Vulkan driver that is RADV, but for what keeps wgpu from opening RADV's made-up device. That offers timeline
   semaphores and cannot make one, lists no memory, and crashes if commands are recorded. The compiler is untouched. */

#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

enum { TIMELINE_SEMAPHORE_FEATURES = 1000207000, LOCAL_VISIBLE_COHERENT_CACHED = 15 };

/* These three mirror vulkan_core.h. Each structure in a chain of features starts as this one does. */
struct features {
    int type;
    struct features *next;
    uint32_t first;
};

struct memory {
    uint32_t type_count;
    struct { uint32_t flags, heap; } types[32];
    uint32_t heap_count;
    struct { uint64_t bytes; uint32_t flags; } heaps[16];
};

struct requirements {
    uint64_t bytes, alignment;
    uint32_t types;
};

static void (*radv_features)(void *, struct features *);
static void (*radv_requirements)(void *, void *, struct requirements *);
static void *(*radv_device_function)(void *, const char *);

static void *radv(const char *name) { return dlsym(dlopen("libvulkan_radeon.so", RTLD_NOW), name); }

static void get_features(void *device, struct features *chain) {
    radv_features(device, chain);
    for (; chain; chain = chain->next)
        if (chain->type == TIMELINE_SEMAPHORE_FEATURES) chain->first = 0;
}

static void get_memory(void *device, struct memory *memory) {
    *memory = (struct memory){1, {{LOCAL_VISIBLE_COHERENT_CACHED, 0}}, 1, {{1ull << 34, 1}}};
}

static void get_requirements(void *device, void *buffer, struct requirements *requirements) {
    radv_requirements(device, buffer, requirements);
    requirements->types = 1;
}

static int succeed(void) { return 0; }

static void *device_function(void *device, const char *name) {
    const char *idle[] = {"vkBeginCommandBuffer", "vkCmd", "vkEndCommandBuffer", "vkQueue", "vkWaitForFences"};
    for (size_t k = 0; k < sizeof idle / sizeof *idle; k++)
        if (strstr(name, idle[k]) == name) return succeed;
    void *function = radv_device_function(device, name);
    if (strcmp(name, "vkGetBufferMemoryRequirements")) return function;
    radv_requirements = function;
    return get_requirements;
}

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    int (*negotiate)(uint32_t *) = radv(__func__);
    return negotiate(version);
}

void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
    void *(*find)(void *, const char *) = radv(__func__);
    void *function = find(instance, name);
    if (!function) return NULL;
    if (!strcmp(name, "vkGetPhysicalDeviceMemoryProperties")) return get_memory;
    if (!strcmp(name, "vkGetDeviceProcAddr")) {
        radv_device_function = function;
        return device_function;
    }
    /* The name may end in KHR. */
    if (strstr(name, "vkGetPhysicalDeviceFeatures2") == name) {
        radv_features = function;
        return get_features;
    }
    return function;
}
