#include "gpu/driver/library.h"

#include <dlfcn.h>
#include <string.h>

lamina_status lm_library_load(const char *what, const char *const *files, const char *const *names, void *functions) {
#ifdef LM_STATIC
    (void)files, (void)names, (void)functions;
    return lm_fail(LAMINA_ERROR_DEVICE, "this static build runs on the CPU only: it cannot load %s", what);
#else
    void *library = NULL;
    for (int i = 0; files[i] && !library; i++)
        if (!(library = dlopen(files[i], RTLD_NOW | RTLD_LOCAL)) && i == 0)
            lm_error_set("%s is not installed: %s", what, dlerror());
    if (!library)
        return LAMINA_ERROR_DEVICE;
    for (int i = 0; names[i]; i++) {
        void *function = dlsym(library, names[i]);
        if (!function)
            return lm_fail(LAMINA_ERROR_DEVICE, "%s is too old: it lacks %s", what, names[i]);
        memcpy((void **)functions + i, &function, sizeof function);
    }
    return LAMINA_OK;
#endif
}
