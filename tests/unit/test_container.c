#include "target/container.h"
#include "unit.h"

#define SHORT "0123456789ab"
#define ID SHORT "cdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define NODE "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
#define UID "1b4e28ba-2fa1-41d2-883f-0016d3cca427"
#define STATIC_UID "9f86d081884c7d659a2feaa0c55ad015"
#define POD_DIRECTORY "/kubepods/burstable/pod" UID
#define POD_SLICE "kubepods-burstable-pod1b4e28ba_2fa1_41d2_883f_0016d3cca427.slice"
#define POD_SLICES "/kubepods.slice/kubepods-burstable.slice/" POD_SLICE

/* As on a host with both versions, whose engine knows only the first. */
#define HYBRID                                          \
    "12:rdma:/\n"                                       \
    "7:pids:/system.slice/containerd.service\n"         \
    "5:cpu,cpuacct:" POD_DIRECTORY "/" ID "\n"          \
    "4:memory:" POD_DIRECTORY "/" ID "\n"               \
    "3:blkio:/slow\n"                                   \
    "1:name=systemd:/system.slice/containerd.service\n" \
    "0::/system.slice/containerd.service\n"

static void assert_place(const char *groups, const char *container, const char *pod)
{
    g_autofree char *name = container_name(groups), *uid = pod_uid(groups);

    assert_string_equal(name, container);
    assert_string_equal(uid ? uid : "none", pod ? pod : "none");
}

static void names_come_from_each_engines_path(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][3] = {
        {"/system.slice/docker-" ID ".scope", "docker:" SHORT},
        {"/docker/" ID, "docker:" SHORT},
        {"/docker/" ID "/system.slice/inner.service", "docker:" SHORT},
        {"/machine.slice/libpod-" ID ".scope/container", "podman:" SHORT},
        {"/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope"},
        {"/kubepods.slice/kubepods-pod1.slice/cri-containerd-" ID ".scope", "containerd:" SHORT},
        {"/kubepods.slice/crio-" ID ".scope", "crio:" SHORT},
        {"/system.slice/docker.service", "docker.service"},
        {"/system.slice/podman.service", "podman.service"},
        {"/user.slice/user@1000.service/app.slice/term.scope", "term.scope"},
        {"/", "/"},

        {POD_DIRECTORY "/" ID, "containerd:" SHORT, UID},
        {POD_DIRECTORY "/crio-" ID, "crio:" SHORT, UID},
        {POD_DIRECTORY "/crio-conmon-" ID, POD_DIRECTORY "/crio-conmon-" ID, UID},
        {"/kubepods/pod" STATIC_UID "/" ID, "containerd:" SHORT, STATIC_UID},
        {POD_SLICES "/cri-containerd-" ID ".scope", "containerd:" SHORT, UID},
        {POD_SLICES "/crio-" ID ".scope/container", "crio:" SHORT, UID},
        {POD_SLICES "/docker-" ID ".scope", "docker:" SHORT, UID},
        {"/system.slice/containerd.service/" POD_SLICE ":cri-containerd:" ID, "containerd:" SHORT,
         UID},
        /* A node in a container, an engine in a pod, and the view from another pod's namespace. */
        {"/docker/" NODE POD_DIRECTORY "/" ID, "containerd:" SHORT, UID},
        {POD_DIRECTORY "/" NODE "/docker/" ID, "docker:" SHORT, UID},
        {"/../../pod" UID "/" ID, "containerd:" SHORT, UID},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *second = g_strdup_printf("0::%s\n", cases[i][0]);
        g_autofree char *first = g_strdup_printf("3:rdma:/\n2:memory:%s\n0::/\n", cases[i][0]);

        assert_place(second, cases[i][1], cases[i][2]);
        assert_place(first, cases[i][1], cases[i][2]);
    }
}

static void the_hierarchy_that_says_the_most_gives_the_name(void **state G_GNUC_UNUSED)
{
    assert_place(HYBRID, "containerd:" SHORT, UID);
    assert_place("2:memory:/user.slice\n1:name=systemd:/user.slice/a.scope\n", "a.scope", NULL);
    assert_place("2:memory:/a\n1:cpu:/b\n", "/a", NULL);
    assert_place("2:memory:/a\n0::/b\n", "/b", NULL);
    assert_place("", "/", NULL);
}

static void a_group_is_within_whole_names_only(void **state G_GNUC_UNUSED)
{
    assert_true(cgroups_match("0::/a/b\n", "/a"));
    assert_true(cgroups_match("0::/a/b\n", "a/b/"));
    assert_true(cgroups_match("0::/a/b\n", "/sys/fs/cgroup/a"));
    assert_true(cgroups_match("0::/a/b\n", "/sys/fs/cgroup"));
    assert_true(cgroups_match("0::/memory/b\n", "/sys/fs/cgroup/memory"));
    assert_false(cgroups_match("0::/b\n", "/sys/fs/cgroup/memory"));
    assert_false(cgroups_match("0::/ab\n", "/a"));
    assert_false(cgroups_match("0::/a\n", "/a/b"));
}

static void a_mount_point_chooses_its_hierarchy(void **state G_GNUC_UNUSED)
{
    assert_true(cgroups_match(HYBRID, "/slow"));
    assert_true(cgroups_match(HYBRID, "/sys/fs/cgroup/blkio/slow"));
    assert_true(cgroups_match(HYBRID, "/sys/fs/cgroup/memory"));
    assert_true(cgroups_match(HYBRID, "/sys/fs/cgroup/memory" POD_DIRECTORY));
    assert_true(cgroups_match(HYBRID, "/sys/fs/cgroup/cpu,cpuacct/kubepods"));
    assert_true(cgroups_match(HYBRID, "/sys/fs/cgroup/cpuacct/kubepods"));
    assert_true(cgroups_match(HYBRID, "/sys/fs/cgroup/systemd/system.slice"));
    assert_true(cgroups_match(HYBRID, "/sys/fs/cgroup/unified/system.slice"));
    assert_false(cgroups_match(HYBRID, "/sys/fs/cgroup/memory/slow"));
    assert_false(cgroups_match(HYBRID, "/sys/fs/cgroup/unified/kubepods"));
}

static void a_name_chooses_a_container_or_a_pod(void **state G_GNUC_UNUSED)
{
    static const char *const names[] = {UID, ID, SHORT, "containerd:" SHORT, "containerd://" ID};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        assert_true(cgroups_match(HYBRID, names[i]));
        assert_false(cgroups_match("0::/kubepods/pod" STATIC_UID "/" NODE "\n", names[i]));
    }
    assert_false(cgroups_match(HYBRID, "0123"));
    assert_true(cgroups_match("0::/system.slice/nginx.service\n", "nginx.service"));
}

RUN_TESTS(TEST(names_come_from_each_engines_path),
          TEST(the_hierarchy_that_says_the_most_gives_the_name),
          TEST(a_group_is_within_whole_names_only), TEST(a_mount_point_chooses_its_hierarchy),
          TEST(a_name_chooses_a_container_or_a_pod))
