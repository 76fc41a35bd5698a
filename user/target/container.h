/*
 * What a process's control groups say about its container or service. `groups` is the text of
 * /proc/PID/cgroup: one line under cgroup v2, and under v1 one for each hierarchy.
 */
#pragma once

#include <stdbool.h>

/* "docker:ID", "podman:ID", "containerd:ID", "crio:ID", a systemd unit, or a path. */
char *container_name(const char *groups);
/* Of its Kubernetes pod, as kubectl shows it; or NULL. */
char *pod_uid(const char *groups);
/* Whether --cgroup `wanted` takes the process. That is a path, which may start with its mount
 * point; or the name or ID of its container; or the UID of its pod. */
bool cgroups_match(const char *groups, const char *wanted);
