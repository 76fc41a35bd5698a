/* Each returns the exit status, or sets `*error`. */
#pragma once

#include "error.h"

int run_profile(int argc, char **argv, GError **error);
int run_why(int argc, char **argv, GError **error);
int run_snapshot(int argc, char **argv, GError **error);
int run_report(int argc, char **argv, GError **error);
int run_diff(int argc, char **argv, GError **error);
int run_doctor(int argc, char **argv, GError **error);
