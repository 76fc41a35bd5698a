/* The manual page, the package, the archive and the Python module all take it from here. */
#pragma once

#define VERSION "0.1.0"
