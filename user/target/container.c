#include "target/container.h"

#include <glib.h>
#include <string.h>

#define ID_LENGTH 64
#define SHORT_ID_LENGTH 12

/* With systemd the engine is in the scope's name; without, in a directory further up. */
static const char *engine_of(const char *text)
{
    static const char *const engines[][2] = {
        {"libpod", "podman"}, {"crio", "crio"},          {"containerd", "containerd"},
        {"docker", "docker"}, {"nerdctl", "containerd"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(engines); i++)
        if (strstr(text, engines[i][0]))
            return engines[i][1];
    return NULL;
}

static const char *find_id(const char *part)
{
    for (; *part; part++)
        if (strspn(part, "0123456789abcdef") == ID_LENGTH)
            return part;
    return NULL;
}

char *container_name(const char *cgroup)
{
    g_auto(GStrv) parts = g_strsplit(cgroup, "/", -1);
    const char *unit = NULL;

    for (int i = (int)g_strv_length(parts) - 1; i >= 0; i--) {
        const char *id = find_id(parts[i]);

        if (id && !strstr(parts[i], "conmon")) {
            const char *engine = engine_of(engine_of(parts[i]) ? parts[i] : cgroup);

            return g_strdup_printf("%s:%.*s", engine ? engine : "containerd", SHORT_ID_LENGTH, id);
        }
        if (!unit &&
            (g_str_has_suffix(parts[i], ".service") || g_str_has_suffix(parts[i], ".scope")))
            unit = parts[i];
    }
    return g_strdup(unit ? unit : cgroup);
}

bool cgroup_is_within(const char *cgroup, const char *ancestor)
{
    static const char *const mount_points[] = {"/sys/fs/cgroup/unified/", "/sys/fs/cgroup/"};
    g_autofree char *absolute = g_build_path("/", "/", ancestor, "/", NULL);
    g_autofree char *path = g_strconcat(cgroup, "/", NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(mount_points); i++)
        if (g_str_has_prefix(absolute, mount_points[i]))
            return g_str_has_prefix(path, absolute + strlen(mount_points[i]) - 1);
    return g_str_has_prefix(path, absolute);
}
