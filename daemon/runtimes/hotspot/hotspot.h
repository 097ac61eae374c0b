/* Java on HotSpot: JDK 17, 21 and 25. docs/java.md says what it shows. */
#pragma once

#include "daemon/runtimes/runtime.h"

extern const RuntimeClass hotspot_class;
