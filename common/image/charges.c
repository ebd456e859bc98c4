#include "image/charges.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "state/layers.h"
#include "state/state.h"

#define FOLDER "charges"

uint64_t charges_sum(int images, const char *tenant)
{
    auto_free char *folder = mem_printf(FOLDER "/%s", tenant);
    auto_strings struct strings names = {0};
    uint64_t bytes = 0;

    io_list_dir(images, folder, &names);
    for (size_t i = 0; i < names.count; i++)
        bytes += strtoull(names.items[i] + strnlen(names.items[i], ID_LENGTH + 1), NULL, 10);
    return bytes;
}

/* The link comes first, so that the layer takes its charge along whenever it goes. */
int charges_add(int state, const char *tenant, const char *layer, uint64_t bytes, struct err *e)
{
    auto_free char *link = mem_printf(STATE_LAYERS "/%s/" LAYER_CHARGE, layer);
    auto_free char *name = mem_printf("%s.%" PRIu64, layer, bytes);
    auto_free char *target = mem_printf("../../" STATE_IMAGES "/" FOLDER "/%s/%s", tenant, name);
    auto_fd all = io_ensure_dir(state, STATE_IMAGES "/" FOLDER, 0755);
    auto_fd own = io_ensure_dir(all, tenant, 0755);

    if (own < 0 || symlinkat(target, state, link) < 0 || mknodat(own, name, S_IFREG | 0644, 0) < 0)
        return err_sys(e, "charge a layer to tenant \"%s\"", tenant);
    return 0;
}

void charges_sweep(int images, int layers)
{
    auto_fd all = openat(images, FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_strings struct strings tenants = {0};

    io_list_dir(all, ".", &tenants);
    for (size_t i = 0; i < tenants.count; i++) {
        auto_strings struct strings names = {0};

        io_list_dir(all, tenants.items[i], &names);
        for (size_t j = 0; j < names.count; j++) {
            auto_free char *link = mem_printf("%.*s/" LAYER_CHARGE, ID_LENGTH, names.items[j]);
            auto_free char *path = mem_printf("%s/%s", tenants.items[i], names.items[j]);

            if (faccessat(layers, link, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
                unlinkat(all, path, 0);
        }
    }
}
