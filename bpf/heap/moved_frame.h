/*
 * To see a call's result, the sampler's hooks move the function's frame down the stack, and put a
 * frame of their own in the space. The word above the new return address then holds its own address
 * plus the mark.
 */
#pragma once

#define MOVED_FRAME_BYTES 64
#define MAX_MOVES 3 /* one for each hook that a chain of tail calls passes */
#define MOVED_FRAME_MARK 0x6d0f3ed5f7a3e100ULL
