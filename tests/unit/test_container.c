#include "target/container.h"
#include "unit.h"

#define SHORT "0123456789ab"
#define ID SHORT "cdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void names_come_from_each_engines_path(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"/system.slice/docker-" ID ".scope", "docker:" SHORT},
        {"/docker/" ID, "docker:" SHORT},
        {"/docker/" ID "/system.slice/inner.service", "docker:" SHORT},
        {"/machine.slice/libpod-" ID ".scope/container", "podman:" SHORT},
        {"/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope"},
        {"/kubepods.slice/kubepods-pod1.slice/cri-containerd-" ID ".scope", "containerd:" SHORT},
        {"/kubepods.slice/crio-" ID ".scope", "crio:" SHORT},
        {"/system.slice/docker.service", "docker.service"},
        {"/user.slice/user@1000.service/app.slice/term.scope", "term.scope"},
        {"/", "/"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *name = container_name(cases[i][0]);

        assert_string_equal(name, cases[i][1]);
    }
}

static void a_group_is_within_whole_names_only(void **state G_GNUC_UNUSED)
{
    assert_true(cgroup_is_within("/a/b", "/a"));
    assert_true(cgroup_is_within("/a/b", "a/b/"));
    assert_true(cgroup_is_within("/a/b", "/sys/fs/cgroup/a"));
    assert_true(cgroup_is_within("/a/b", "/sys/fs/cgroup"));
    assert_false(cgroup_is_within("/ab", "/a"));
    assert_false(cgroup_is_within("/a", "/a/b"));
}

RUN_TESTS(TEST(names_come_from_each_engines_path), TEST(a_group_is_within_whole_names_only))
