/* Enters each image's CPU time in the policy's budget, schedule and estimator. */
#pragma once

#include "budget/policy.h"

/* `meters` has a struct image_meter for each image that ran since the last call. */
void usage_account(struct policy *policy, const GArray *meters);
struct payer usage_find_payer(const struct policy *policy, const GArray *meters);
