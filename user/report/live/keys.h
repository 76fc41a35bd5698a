#pragma once

#include "report/live/screen.h"

/* `key` is what getch() gave. Returns false to quit. */
bool press_key(struct screen *screen, int key);
