/* What a control group's path says about the container or service in it. */
#pragma once

#include <stdbool.h>

/* "docker:ID", "podman:ID", "containerd:ID", "crio:ID", a systemd unit, or the path. */
char *container_name(const char *cgroup);
/* Whether `cgroup` is `ancestor` or below it. `ancestor` may start with its mount point. */
bool cgroup_is_within(const char *cgroup, const char *ancestor);
